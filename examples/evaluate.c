/* Runs a model with one input on a .npy file, and prints the largest value of its first output.
 *
 *   cc evaluate.c $(pkg-config --cflags --libs dlcore) -o evaluate
 *   ./evaluate MODEL.onnx INPUT.npy
 */
#include <dlcore.h>
#include <stdio.h>
#include <stdlib.h>

static void check(dlcore_status status) {
  if (status == DLCORE_OK) return;
  fprintf(stderr, "error %d: %s\n", (int)status, dlcore_last_error());
  exit(1);
}

static void print_port(const char* side, const dlcore_port* port) {
  printf("%s %s %s", side, dlcore_port_name(port), dlcore_type_name(dlcore_port_type(port)));
  for (int axis = 0; axis < dlcore_port_rank(port); ++axis) {
    printf("%c%lld", axis == 0 ? ' ' : 'x', (long long)dlcore_port_dims(port)[axis]);
  }
  printf("\n");
}

static void print_largest(const dlcore_tensor* tensor) {
  dlcore_tensor* floats = NULL;
  check(dlcore_tensor_convert(tensor, DLCORE_FLOAT32, &floats));
  const float* values = (const float*)dlcore_tensor_data(floats);
  const size_t count = dlcore_tensor_element_count(floats);
  size_t best = 0;
  for (size_t i = 1; i < count; ++i) {
    if (values[i] > values[best]) best = i;
  }
  if (count > 0) printf("largest %zu %g\n", best, values[best]);
  dlcore_tensor_release(floats);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: evaluate MODEL.onnx INPUT.npy\n");
    return 2;
  }
  dlcore_model* model = NULL;
  check(dlcore_model_load(argv[1], NULL, 0, &model));
  const size_t output_count = dlcore_model_output_count(model);
  for (size_t i = 0; i < dlcore_model_input_count(model); ++i) {
    print_port("input", dlcore_model_input(model, i));
  }
  for (size_t i = 0; i < output_count; ++i) print_port("output", dlcore_model_output(model, i));

  dlcore_tensor* input = NULL;
  dlcore_session* session = NULL;
  check(dlcore_tensor_load(argv[2], &input));
  check(dlcore_session_create(model, 0, &session));
  const dlcore_tensor* inputs[] = {input};
  dlcore_tensor** outputs = (dlcore_tensor**)calloc(output_count, sizeof(dlcore_tensor*));
  check(dlcore_session_run(session, inputs, 1, outputs, output_count));
  print_largest(outputs[0]);

  for (size_t i = 0; i < output_count; ++i) dlcore_tensor_release(outputs[i]);
  free(outputs);
  dlcore_tensor_release(input);
  dlcore_session_release(session);
  dlcore_model_release(model);
  return 0;
}
