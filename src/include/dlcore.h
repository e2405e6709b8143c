/* dlcore: run ONNX, CNTK and Caffe networks. The manual is docs/c-api.md.
 *
 * A function that can fail returns a status and leaves its results null on failure.
 * What a function stores through a `T**` argument is yours to release. What a function returns
 * is borrowed, and lives as long as the handle that it came from. Queries on a null handle or
 * past the end of a list return null or 0. Releasing null does nothing.
 * On Windows, paths and messages are UTF-8.
 */
#ifndef DLCORE_H
#define DLCORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if !defined(_WIN32)
#define DLCORE_API __attribute__((visibility("default")))
#elif defined(DLCORE_BUILDING)
#define DLCORE_API __declspec(dllexport)
#else
#define DLCORE_API __declspec(dllimport)
#endif

typedef enum dlcore_status {
  DLCORE_OK = 0,
  DLCORE_INVALID_ARGUMENT = 1, /* the call itself is wrong */
  DLCORE_IO_ERROR = 2,         /* a file cannot be read or written */
  DLCORE_INVALID_MODEL = 3,    /* the model is damaged or contradicts itself */
  DLCORE_INVALID_TENSOR = 4,   /* a tensor is damaged or does not fit the model */
  DLCORE_UNSUPPORTED = 5,      /* this build lacks an operator, a type or a module */
  DLCORE_OUT_OF_MEMORY = 6,
  DLCORE_INTERNAL_ERROR = 7
} dlcore_status;

/* Element types, numbered as in ONNX. One of less than 8 bits has the low bits of a byte. */
typedef enum dlcore_type {
  DLCORE_NO_TYPE = 0,
  DLCORE_FLOAT32 = 1,
  DLCORE_UINT8 = 2,
  DLCORE_INT8 = 3,
  DLCORE_UINT16 = 4,
  DLCORE_INT16 = 5,
  DLCORE_INT32 = 6,
  DLCORE_INT64 = 7,
  DLCORE_BOOL = 9,
  DLCORE_FLOAT16 = 10,
  DLCORE_FLOAT64 = 11,
  DLCORE_UINT32 = 12,
  DLCORE_UINT64 = 13,
  DLCORE_BFLOAT16 = 16,
  DLCORE_FLOAT8E4M3FN = 17,
  DLCORE_FLOAT8E4M3FNUZ = 18,
  DLCORE_FLOAT8E5M2 = 19,
  DLCORE_FLOAT8E5M2FNUZ = 20,
  DLCORE_UINT4 = 21,
  DLCORE_INT4 = 22,
  DLCORE_FLOAT4E2M1 = 23,
  DLCORE_UINT2 = 25,
  DLCORE_INT2 = 26
} dlcore_type;

/* Flags for dlcore_model_load. */
enum {
  DLCORE_LOAD_REFERENCE = 1, /* the graph as written, on the plain kernels that define the answer */
  DLCORE_LOAD_BLAS = 2, /* the BLAS also multiplies for 2-D convolutions, in place of our kernels */
  DLCORE_LOAD_CUDA = 4, /* sessions use the current CUDA device, or fail with the reason */
  DLCORE_LOAD_SIMULATED_CUDA = 8 /* the CUDA backend on the CPU, slowly, to test it */
};

typedef struct dlcore_model dlcore_model;     /* immutable: threads may share it */
typedef struct dlcore_port dlcore_port;       /* an input or output of a model */
typedef struct dlcore_session dlcore_session; /* buffers and workers: one thread at a time */
typedef struct dlcore_tensor dlcore_tensor;   /* dense, row-major */

typedef struct dlcore_trainer dlcore_trainer; /* one thread at a time */

/* The message of this thread's last failure; valid until its next one. */
DLCORE_API const char* dlcore_last_error(void);

/* A fact about this build: "version", "blas", "protobuf", "cpu", "images", "zip", "mpi",
 * "1bitsgd", "asgd", "cuda" or "gpus". */
DLCORE_API const char* dlcore_property(const char* name);
/* The ONNX operators and Caffe layer types that this build runs; null ends each list. */
DLCORE_API const char* dlcore_onnx_operator(size_t index);
DLCORE_API const char* dlcore_caffe_layer(size_t index);
/* "float32", "int64", ... */
DLCORE_API const char* dlcore_type_name(dlcore_type type);

/* Loads an ONNX or CNTK file (`weights_path` is null), or a Caffe prototxt with its .caffemodel. */
DLCORE_API dlcore_status dlcore_model_load(const char* path, const char* weights_path,
                                           uint32_t flags, dlcore_model** model);
/* Writes such a model as ONNX, atomically, and never over the model or its weights. */
DLCORE_API dlcore_status dlcore_model_convert(const char* path, const char* weights_path,
                                              const char* onnx_path);
/* Like those two, but the outputs are those that `outputs` names, up to a null, and the model keeps
 * only what they need. A name may be that of an inner value. Null or no names keep the model whole.
 */
DLCORE_API dlcore_status dlcore_model_load_selected(const char* path, const char* weights_path,
                                                    const char* const* outputs, uint32_t flags,
                                                    dlcore_model** model);
DLCORE_API dlcore_status dlcore_model_convert_selected(const char* path, const char* weights_path,
                                                       const char* const* outputs,
                                                       const char* onnx_path);
DLCORE_API size_t dlcore_model_input_count(const dlcore_model* model);
DLCORE_API size_t dlcore_model_output_count(const dlcore_model* model);
DLCORE_API const dlcore_port* dlcore_model_input(const dlcore_model* model, size_t index);
DLCORE_API const dlcore_port* dlcore_model_output(const dlcore_model* model, size_t index);
/* 1 if that output is computed from that input, and otherwise 0. */
DLCORE_API int dlcore_model_output_needs(const dlcore_model* model, size_t output, size_t input);
DLCORE_API void dlcore_model_release(dlcore_model* model);

DLCORE_API const char* dlcore_port_name(const dlcore_port* port);
DLCORE_API dlcore_type dlcore_port_type(const dlcore_port* port);
/* A rank or a dimension is -1 when the model leaves it free. */
DLCORE_API int dlcore_port_rank(const dlcore_port* port);
DLCORE_API const int64_t* dlcore_port_dims(const dlcore_port* port);

/* `threads` counts the caller; 0 means one for each usable CPU. A session keeps its model alive. */
DLCORE_API dlcore_status dlcore_session_create(const dlcore_model* model, int threads,
                                               dlcore_session** session);
/* Takes every input and gives every output, in the model's order. The outputs are new tensors. */
DLCORE_API dlcore_status dlcore_session_run(dlcore_session* session,
                                            const dlcore_tensor* const* inputs, size_t input_count,
                                            dlcore_tensor** outputs, size_t output_count);
DLCORE_API void dlcore_session_release(dlcore_session* session);

/* Copies `data`; null gives zeros. */
DLCORE_API dlcore_status dlcore_tensor_create(dlcore_type type, const int64_t* dims, int rank,
                                              const void* data, dlcore_tensor** tensor);
/* Reads a NumPy .npy file or an ONNX TensorProto. */
DLCORE_API dlcore_status dlcore_tensor_load(const char* path, dlcore_tensor** tensor);
/* Decodes an image to float32 [1, channels, height, width] in 0..255: grey for 1 channel, RGB for
 * 3. It is resized bilinearly; a height or width of 0 keeps the image's own. */
DLCORE_API dlcore_status dlcore_tensor_load_image(const char* path, int channels, int height,
                                                  int width, dlcore_tensor** tensor);
/* Writes a .npy file, atomically. */
DLCORE_API dlcore_status dlcore_tensor_save(const dlcore_tensor* tensor, const char* path);
/* A copy with another element type, converted as by ONNX's Cast. */
DLCORE_API dlcore_status dlcore_tensor_convert(const dlcore_tensor* tensor, dlcore_type type,
                                               dlcore_tensor** converted);
DLCORE_API dlcore_type dlcore_tensor_type(const dlcore_tensor* tensor);
DLCORE_API int dlcore_tensor_rank(const dlcore_tensor* tensor);
DLCORE_API const int64_t* dlcore_tensor_dims(const dlcore_tensor* tensor);
DLCORE_API size_t dlcore_tensor_element_count(const dlcore_tensor* tensor);
/* The elements, which you may change between runs. */
DLCORE_API void* dlcore_tensor_data(dlcore_tensor* tensor);
DLCORE_API void dlcore_tensor_release(dlcore_tensor* tensor);

/* `options` is null, or names and values in turn up to a null: {"data", "mnist", "seed", "7",
 * NULL}. docs/training.md lists them. Under MPI, every rank makes the same calls. */
DLCORE_API dlcore_status dlcore_trainer_create(const char* model_path, const char* const* options,
                                               dlcore_trainer** trainer);
/* Learns from the next batch of the "data" option. With "asgd", it returns at once if another rank
 * has taken that batch. */
DLCORE_API dlcore_status dlcore_trainer_step(dlcore_trainer* trainer);
/* Learns from a batch of your own. `targets` has as many elements as the outputs (one-hot rows for
 * classes); it is null for an autoencoder. */
DLCORE_API dlcore_status dlcore_trainer_learn(dlcore_trainer* trainer,
                                              const dlcore_tensor* features,
                                              const dlcore_tensor* targets);
/* Measures the test data, for the figures "test-loss" and "test-error". */
DLCORE_API dlcore_status dlcore_trainer_test(dlcore_trainer* trainer);
/* "steps", "steps-per-epoch", "samples", "test-samples", "parameters", "rank", "ranks",
 * "bytes-sent", "scale", this epoch's "loss" and "error", "test-loss" or "test-error". With "asgd",
 * this rank's "own-batches", "recomputed" and "staleness", and "staleness-bound". Else NaN. */
DLCORE_API double dlcore_trainer_figure(const dlcore_trainer* trainer, const char* name);
/* Writes ONNX. This and a checkpoint replace their file atomically. */
DLCORE_API dlcore_status dlcore_trainer_save_model(dlcore_trainer* trainer, const char* path);
DLCORE_API dlcore_status dlcore_trainer_save_checkpoint(dlcore_trainer* trainer, const char* path);
/* Takes only a checkpoint of the same model and options. */
DLCORE_API dlcore_status dlcore_trainer_load_checkpoint(dlcore_trainer* trainer, const char* path);
DLCORE_API void dlcore_trainer_release(dlcore_trainer* trainer);

#ifdef __cplusplus
}
#endif

#endif
