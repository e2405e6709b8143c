/* For libFuzzer: reads its input as a tensor and as a model, and runs the model on both kinds of
 * kernel. What follows a line "#weights" is a .caffemodel. */
#include <dlcore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostPorts = 16, kMostRank = 16 };

static int succeeded(dlcore_status status) {
  if (status == DLCORE_INTERNAL_ERROR) {
    fprintf(stderr, "%s\n", dlcore_last_error());
    abort();
  }
  return status == DLCORE_OK;
}

static void write_file(const char* path, const uint8_t* data, size_t size) {
  remove(path); /* some file systems flush a file that is truncated */
  FILE* file = fopen(path, "wb");
  if (file == NULL || fwrite(data, 1, size, file) != size || fclose(file) != 0) abort();
}

/* Small counting numbers, which also serve as indices, axes and sizes. */
static dlcore_tensor* make_input(const dlcore_port* port) {
  const int declared = dlcore_port_rank(port);
  const int rank = declared < 0 ? 4 : declared;
  int64_t dims[kMostRank];
  for (int axis = 0; axis < rank; ++axis) {
    dims[axis] =
        declared < 0 || dlcore_port_dims(port)[axis] < 0 ? 3 : dlcore_port_dims(port)[axis];
  }
  dlcore_tensor* numbers = NULL;
  dlcore_tensor* input = NULL;
  if (!succeeded(dlcore_tensor_create(DLCORE_UINT8, dims, rank, NULL, &numbers))) return NULL;
  uint8_t* values = (uint8_t*)dlcore_tensor_data(numbers);
  for (size_t i = dlcore_tensor_element_count(numbers); i > 0; --i) values[i - 1] = i % 3;
  succeeded(dlcore_tensor_convert(numbers, dlcore_port_type(port), &input));
  dlcore_tensor_release(numbers);
  return input;
}

/* The number of elements in all outputs, or -1. */
static long run(const char* weights, uint32_t flags) {
  dlcore_model* model = NULL;
  if (!succeeded(dlcore_model_load("fuzzed", weights, flags, &model))) return -1;
  const size_t input_count = dlcore_model_input_count(model);
  const size_t output_count = dlcore_model_output_count(model);
  dlcore_tensor* inputs[kMostPorts] = {NULL};
  dlcore_tensor* outputs[kMostPorts] = {NULL};
  dlcore_session* session = NULL;
  long total = -1;
  if (input_count <= kMostPorts && output_count <= kMostPorts &&
      succeeded(dlcore_session_create(model, 1, &session))) {
    for (size_t i = 0; i < input_count; ++i) inputs[i] = make_input(dlcore_model_input(model, i));
    if (succeeded(dlcore_session_run(session, (const dlcore_tensor**)inputs, input_count, outputs,
                                     output_count))) {
      total = 0;
    }
  }
  for (int i = 0; i < kMostPorts; ++i) {
    total += (long)dlcore_tensor_element_count(outputs[i]);
    dlcore_tensor_release(inputs[i]);
    dlcore_tensor_release(outputs[i]);
  }
  dlcore_session_release(session);
  dlcore_model_release(model);
  return total;
}

#ifdef __cplusplus
extern "C"
#endif
    int
    LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char marker[] = "\n#weights\n";
  const size_t marker_size = sizeof marker - 1;
  const char* weights = NULL;
  for (size_t at = 0; at + marker_size <= size && weights == NULL; ++at) {
    if (data[at] != '\n' || memcmp(data + at, marker, marker_size) != 0) continue;
    weights = "fuzzed-weights";
    write_file(weights, data + at + marker_size, size - at - marker_size);
    size = at;
  }
  write_file("fuzzed", data, size);
  dlcore_tensor* tensor = NULL;
  succeeded(dlcore_tensor_load("fuzzed", &tensor));
  dlcore_tensor_release(tensor);
  const long plain = run(weights, DLCORE_LOAD_REFERENCE);
  const long fast = run(weights, size % 4 == 0 ? DLCORE_LOAD_BLAS : 0);
  if (plain >= 0 && fast >= 0 && plain != fast) abort();
  return 0;
}
