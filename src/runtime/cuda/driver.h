// The part of the CUDA driver API that Kiln calls. It is declared here so that building needs no toolkit; a
// test holds each declaration to cuda.h.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUkern_st;
struct CUmod_st;
struct CUstream_st;

namespace kiln::runtime::cuda {

using Address = unsigned long long;

enum class Status : unsigned {
  Success = 0,
  OutOfMemory = 2,
  NoDevice = 100,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  UnsupportedPtxVersion = 222,
  InvalidSource = 300,
  NotReady = 600,
};

enum class CaptureStatus : unsigned { None = 0 };
enum class CaptureMode : unsigned { Relaxed = 2 };

enum class Attribute : unsigned {
  MaxThreadsPerBlock = 1,
  MultiprocessorCount = 16,
  ComputeCapabilityMajor = 75,
  ComputeCapabilityMinor = 76,
  MaxSharedMemoryPerBlockOptin = 97,
};

enum class FunctionAttribute : unsigned { MaxDynamicSharedSizeBytes = 8 };

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;

struct KernelNodeParams {
  CUfunc_st* function = nullptr;
  unsigned grid_x = 1, grid_y = 1, grid_z = 1;
  unsigned block_x = 1, block_y = 1, block_z = 1;
  unsigned dynamic_shared_bytes = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
  CUkern_st* kernel = nullptr;
  CUctx_st* context = nullptr;
};

/// Throws unless `status` is success.
void check(Status status, const char* call);

void* find_driver_symbol(const char* name);

/// A function of the driver's. Calling it throws if it fails.
template <typename... Parameters>
struct Call {
  explicit Call(const char* symbol)
      : name(symbol), unchecked(reinterpret_cast<Status (*)(Parameters...)>(find_driver_symbol(symbol))) {}

  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }

  const char* name;
  Status (*unchecked)(Parameters...);
};

/// Every symbol is in drivers for CUDA 12.0. Streams are always named, so no call has a per-thread variant.
struct Driver {
  Call<Status, const char**> get_error_string{"cuGetErrorString"};
  Call<unsigned> init{"cuInit"};

  Call<int*> device_get_count{"cuDeviceGetCount"};
  Call<int*, int> device_get{"cuDeviceGet"};
  Call<char*, int, int> device_get_name{"cuDeviceGetName"};
  Call<int*, Attribute, int> device_get_attribute{"cuDeviceGetAttribute"};

  Call<CUctx_st**, int> primary_context_retain{"cuDevicePrimaryCtxRetain"};
  Call<CUctx_st*> context_push{"cuCtxPushCurrent_v2"};
  Call<CUctx_st**> context_pop{"cuCtxPopCurrent_v2"};

  Call<size_t*, size_t*> memory_get_info{"cuMemGetInfo_v2"};
  Call<Address*, size_t> memory_allocate{"cuMemAlloc_v2"};
  Call<Address> memory_free{"cuMemFree_v2"};
  Call<void**, size_t, unsigned> pinned_allocate{"cuMemHostAlloc"};
  Call<void*> pinned_free{"cuMemFreeHost"};
  Call<Address, const void*, size_t, CUstream_st*> copy_to_device{"cuMemcpyHtoDAsync_v2"};
  Call<void*, Address, size_t, CUstream_st*> copy_to_host{"cuMemcpyDtoHAsync_v2"};
  Call<Address, Address, size_t, CUstream_st*> copy_on_device{"cuMemcpyDtoDAsync_v2"};

  Call<CUmod_st**, const void*> module_load{"cuModuleLoadData"};
  Call<CUmod_st*> module_unload{"cuModuleUnload"};
  Call<CUfunc_st**, CUmod_st*, const char*> module_get_function{"cuModuleGetFunction"};
  Call<CUfunc_st*, FunctionAttribute, int> function_set_attribute{"cuFuncSetAttribute"};
  Call<CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream_st*, void**,
       void**>
      launch_kernel{"cuLaunchKernel"};

  Call<CUstream_st**, unsigned> stream_create{"cuStreamCreate"};
  Call<CUstream_st*> stream_destroy{"cuStreamDestroy_v2"};
  Call<CUstream_st*> stream_synchronize{"cuStreamSynchronize"};
  Call<CUstream_st*, CUevent_st*, unsigned> stream_wait_event{"cuStreamWaitEvent"};
  Call<CUstream_st*, CUctx_st**> stream_get_context{"cuStreamGetCtx"};
  Call<CUstream_st*, CaptureStatus*> stream_is_capturing{"cuStreamIsCapturing"};
  Call<CaptureMode*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};

  Call<CUevent_st**, unsigned> event_create{"cuEventCreate"};
  Call<CUevent_st*> event_destroy{"cuEventDestroy_v2"};
  Call<CUevent_st*, CUstream_st*> event_record{"cuEventRecord"};
  Call<CUevent_st*> event_query{"cuEventQuery"};
  Call<CUevent_st*> event_synchronize{"cuEventSynchronize"};
  Call<float*, CUevent_st*, CUevent_st*> event_elapsed_time{"cuEventElapsedTime"};

  Call<CUgraph_st**, unsigned> graph_create{"cuGraphCreate"};
  Call<CUgraph_st*> graph_destroy{"cuGraphDestroy"};
  Call<CUgraphNode_st**, CUgraph_st*, CUgraphNode_st* const*, size_t, const KernelNodeParams*>
      graph_add_kernel_node{"cuGraphAddKernelNode_v2"};
  Call<CUgraphExec_st**, CUgraph_st*, unsigned long long> graph_instantiate{"cuGraphInstantiateWithFlags"};
  Call<CUgraphExec_st*> graph_exec_destroy{"cuGraphExecDestroy"};
  Call<CUgraphExec_st*, CUgraphNode_st*, const KernelNodeParams*> graph_exec_set_kernel_node{
      "cuGraphExecKernelNodeSetParams_v2"};
  Call<CUgraphExec_st*, CUstream_st*> graph_launch{"cuGraphLaunch"};
};

/// Opened on the first call. Throws if this machine has no driver, or too old a one.
const Driver& driver();

struct Version {
  int major = 0;
  int minor = 0;
};

std::string to_string(const Version& version);

/// The latest CUDA that the driver supports. Nothing if there is no driver.
std::optional<Version> driver_version();

/// The stream that other libraries use unless they are told otherwise.
inline CUstream_st* legacy_stream() { return reinterpret_cast<CUstream_st*>(1); }

/// It stands for another stream on each thread. The legacy stream waits for all of those.
inline CUstream_st* per_thread_stream() { return reinterpret_cast<CUstream_st*>(2); }

}  // namespace kiln::runtime::cuda
