// Runs .kiln files from C: the interface of libkiln_runtime.so.
//
// A later release only adds to it: functions, constants, and fields at the end of a struct. So the
// library makes every struct, and a caller sees one only through a pointer. Take any status that you do
// not know for a failure.
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_API __attribute__((visibility("default")))

/// Such as "0.1.0".
KILN_API const char* kiln_version(void);

// Errors. A call that fails sets the pointer that it was to give to NULL.

typedef int32_t kiln_status;
enum {
  KILN_OK = 0,
  /// A wrong call, or inputs that the model does not take.
  KILN_INVALID_ARGUMENT = 1,
  KILN_CANNOT_READ = 2,
  /// Not a .kiln file, a damaged one, or one in a format that this library does not read.
  KILN_INVALID_MODEL = 3,
  /// This machine lacks the CPU, the device or the driver that the model was compiled for.
  KILN_CANNOT_RUN_HERE = 4,
  /// The inputs' values broke a condition of the model, or the device reported an error.
  KILN_RUN_FAILED = 5,
  /// The run is complete, but an output did not fit its buffer. kiln_context_get_output has all of it.
  KILN_BUFFER_TOO_SMALL = 6,
  /// The host's memory ran out.
  KILN_OUT_OF_MEMORY = 7,
  /// A fault in Kiln itself.
  KILN_INTERNAL_ERROR = 8
};

/// Why this thread's latest failed call failed. It lasts until the thread's next one, and is never NULL.
KILN_API const char* kiln_last_error(void);

// Tensors are dense and row-major, in host memory.

/// ONNX's numbers. A bool is one byte, which holds 0 or 1. A type of fewer than 8 bits has a byte for each
/// element, with zeros above its bits.
typedef int32_t kiln_dtype;
enum {
  KILN_FLOAT32 = 1,
  KILN_UINT8 = 2,
  KILN_INT8 = 3,
  KILN_UINT16 = 4,
  KILN_INT16 = 5,
  KILN_INT32 = 6,
  KILN_INT64 = 7,
  KILN_BOOL = 9,
  KILN_FLOAT16 = 10,
  KILN_FLOAT64 = 11,
  KILN_UINT32 = 12,
  KILN_UINT64 = 13,
  KILN_BFLOAT16 = 16,
  KILN_FLOAT8_E4M3FN = 17,
  KILN_FLOAT8_E4M3FNUZ = 18,
  KILN_FLOAT8_E5M2 = 19,
  KILN_FLOAT8_E5M2FNUZ = 20,
  KILN_UINT4 = 21,
  KILN_INT4 = 22,
  KILN_FLOAT4_E2M1FN = 23,
  KILN_FLOAT8_E8M0FNU = 24,
  KILN_UINT2 = 25,
  KILN_INT2 = 26,
  KILN_FLOAT6_E2M3FN = 27,
  KILN_FLOAT6_E3M2FN = 28
};

/// An extent or a size that is not known yet.
enum { KILN_UNKNOWN = -1 };

// A model is code and weights. Any number of threads may use one at once.

typedef struct kiln_model kiln_model;

/// An input or an output.
typedef struct kiln_port {
  const char* name;
  kiln_dtype dtype;
  size_t rank;
  /// KILN_UNKNOWN where the extent is not fixed.
  const int64_t* shape;
  /// Each extent as text: "224", "batch" or "past + 1".
  const char* const* shape_text;
} kiln_port;

/// A named dimension that the inputs decide, and the sizes that it may take, ends included.
typedef struct kiln_dim {
  const char* name;
  int64_t min;
  int64_t max;
} kiln_dim;

typedef struct kiln_model_info {
  /// Such as "cpu:arch=x86-64-v3".
  const char* target;
  size_t input_count;
  const kiln_port* const* inputs;
  size_t output_count;
  const kiln_port* const* outputs;
  size_t dim_count;
  const kiln_dim* const* dims;
  /// The source model's inputs that each context holds from run to run. They are not among `inputs`.
  size_t state_count;
  const kiln_port* const* states;
} kiln_model_info;

/// Reads a .kiln file, which holds native code and needs the trust of a shared library. Later writes to the
/// file change nothing. A run takes up to `threads` threads, its caller included; with 0, every core that the
/// process may use.
KILN_API kiln_status kiln_model_load(const char* path, int threads, kiln_model** model);

/// Maps the file instead, so that processes share its weights. Until the model and all its contexts have been
/// freed, the file may be replaced by a rename, but never written into.
KILN_API kiln_status kiln_model_load_shared(const char* path, int threads, kiln_model** model);

/// The same for the bytes of such a file, which it copies.
KILN_API kiln_status kiln_model_load_memory(const void* bytes, size_t size, int threads, kiln_model** model);

/// The same without the copy. The address `bytes` must be a multiple of 64, and the bytes must stay as they
/// are until the model and all its contexts have been freed.
KILN_API kiln_status kiln_model_borrow_memory(const void* bytes, size_t size, int threads,
                                              kiln_model** model);

/// The result lasts until the model is freed. A model for any machine can be loaded and described.
KILN_API kiln_status kiln_model_describe(const kiln_model* model, const kiln_model_info** info);

/// Takes NULL too. The model's contexts go on working.
KILN_API void kiln_model_free(kiln_model* model);

// A context is a set of inputs and outputs, for one thread at a time. All of a model's share its weights.

typedef struct kiln_context kiln_context;

typedef struct kiln_tensor {
  kiln_dtype dtype;
  size_t rank;
  const int64_t* shape;
  int64_t byte_size;
  const void* data;
} kiln_tensor;

/// A model's first context loads its code, and on a GPU its weights.
KILN_API kiln_status kiln_context_create(const kiln_model* model, kiln_context** context);

/// Takes NULL too.
KILN_API void kiln_context_free(kiln_context* context);

/// Every later run reads `data` where it lies. `shape` is copied. A failure leaves the input unset.
KILN_API kiln_status kiln_context_set_input(kiln_context* context, const char* name, kiln_dtype dtype,
                                            const int64_t* shape, size_t rank, const void* data,
                                            size_t byte_size);

/// Every later run writes the output to the start of `buffer`, which may not overlap an input or another
/// buffer. With NULL and 0, as at first, the context holds the output itself.
KILN_API kiln_status kiln_context_set_output(kiln_context* context, const char* name, void* buffer,
                                             size_t capacity);

/// Checks the inputs' shapes, and lets kiln_context_get_output give the outputs' without a run. Their data
/// is NULL. An extent that only a run decides is KILN_UNKNOWN, and then so is the size. Where only a run
/// decides the rank too, this gives the greatest.
KILN_API kiln_status kiln_context_infer_shapes(kiln_context* context);

/// Returns when the outputs are ready. After a failure, the context is fit for another run.
KILN_API kiln_status kiln_context_run(kiln_context* context);

/// The struct lasts until the next run or inference. Data that the context holds lasts until another run
/// is complete, so it may be an input of that run.
KILN_API kiln_status kiln_context_get_output(const kiln_context* context, const char* name,
                                             const kiln_tensor** tensor);

// If the model has state, a context is one stream: each run starts from what the last one left, and one that
// fails leaves it as it was. Caches start empty, and other state as zeros or as the model's first value.
// These calls need such a model.

/// How many positions the caches have.
KILN_API kiln_status kiln_context_get_length(const kiln_context* context, int64_t* length);

/// Makes the state as it was at first, and releases its memory. Inputs and buffers stay set.
KILN_API kiln_status kiln_context_reset(kiln_context* context);

/// Forgets all but the first `length` positions. It fails if state that is no cache has changed since then.
KILN_API kiln_status kiln_context_truncate(kiln_context* context, int64_t length);

/// A new context with a copy of the state, and no inputs or buffers.
KILN_API kiln_status kiln_context_fork(const kiln_context* context, kiln_context** fork);

/// Copies of the state, in the order of `kiln_model_info::states`. They last until the next call of this.
KILN_API kiln_status kiln_context_get_state(kiln_context* context, const kiln_tensor* const** states);

/// Copies a value for every state in. Each array has an item for each, in that order, and of that type and
/// rank.
KILN_API kiln_status kiln_context_set_state(kiln_context* context, const int64_t* const* shapes,
                                            const void* const* data, const size_t* byte_sizes);

// Devices.

typedef struct kiln_device {
  /// "cpu", "opencl" or "cuda".
  const char* kind;
  /// Its number among the devices of its kind. The environment's KILN_DEVICE takes this, or a part of the
  /// name.
  int number;
  const char* name;
  const char* driver;
  /// Strings that compile for this very device, on any machine.
  size_t target_count;
  const char* const* targets;
} kiln_device;

typedef struct kiln_device_list {
  /// The CPU first.
  size_t device_count;
  const kiln_device* const* devices;
  /// For each kind that has no device, why.
  size_t absence_count;
  const char* const* absences;
} kiln_device_list;

/// The result lasts as long as the process. This opens the GPUs' drivers, which do not survive a fork.
KILN_API kiln_status kiln_list_devices(const kiln_device_list** list);

/// Names the folder where code that an OpenCL driver has built is kept, so that later processes start sooner.
/// It is for an app, which has no KILN_CACHE and no home. With "", the environment decides again.
KILN_API kiln_status kiln_set_cache_folder(const char* path);

#ifdef __cplusplus
}
#endif

#endif
