// A stand-in for the CUDA driver: devices, contexts, memory and modules. It is compiled against NVIDIA's
// cuda.h, which gives each call its signature and its versioned name.
#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>

#include "image.h"
#include "state.h"

namespace emu {
namespace {

struct State {
  std::mutex mutex;
  bool is_initialised = false;
  std::map<int, int> context_holders;
  Memory memory;
  Handles<CUmodule, const Module> modules;
};

/// It is never destroyed, since the product may call from its own destructors.
State& state() {
  static State& only = *new State;
  return only;
}

thread_local Failure last_failure;
thread_local std::array<int, 8> context_stack;
thread_local size_t context_depth = 0;

/// The architecture of each device, such as 90.
std::vector<int> archs() {
  std::vector<int> all;
  std::istringstream list(setting("KILN_EMU_ARCH", "sm_90"));
  for (std::string name; std::getline(list, name, ',') && name != "none";) {
    all.push_back(std::stoi(name.substr(3)));
  }
  return all;
}

int arch_of(CUdevice device) {
  require(state().is_initialised, CUDA_ERROR_NOT_INITIALIZED, "initialization error");
  require(device >= 0 && device < std::ssize(archs()), CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal");
  return archs()[device];
}

size_t total_memory() { return std::stoull(setting("KILN_EMU_MEMORY", "8589934592")); }
size_t free_memory(int device) {
  return total_memory() - std::min(total_memory(), memory().bytes_used(device));
}

int most_shared_kilobytes(int arch) {
  switch (arch) {
    case 75: return 64;
    case 80: return 163;
    case 90: return 227;
    default: return 99;
  }
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  const int arch = arch_of(device);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return most_shared_kilobytes(arch) << 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return arch == 90 ? 132 : 108;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return arch / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return arch % 10;
    default: throw Failure{CUDA_ERROR_NOT_SUPPORTED, "the emulator lacks that attribute"};
  }
}

int driver_version() { return std::stoi(setting("KILN_EMU_DRIVER", "13000")); }

/// The NVRTC stand-in is version 13.0. CUDA 12.4 brought PTX 8.4, 12.8 brought 8.7, and 13.0 brought 9.0.
void check_driver_is_new_enough(const Image& image) {
  const int major = driver_version() / 1000;
  const int minor = driver_version() % 1000 / 10;
  const int latest_ptx = 10 * (major - 4) + (major == 12 && minor > 5 ? minor - 1 : minor);
  require(image.is_ptx || major >= 13, CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid");
  require(!image.is_ptx || image.version <= latest_ptx, CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
          "the provided PTX was compiled with an unsupported toolchain");
}

}  // namespace

void log(const std::string& line) {
  if (const std::string path = setting("KILN_EMU_CALLS"); !path.empty()) {
    std::ofstream(path, std::ios::app) << line << '\n';
  }
}

CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(static_cast<uintptr_t>(device) + 1); }

CUresult call(const char* name, const std::function<void()>& body) {
  const std::scoped_lock lock(state().mutex);
  log(name);
  try {
    require(setting("KILN_EMU_FAIL") != name, CUDA_ERROR_UNKNOWN, "KILN_EMU_FAIL names this call");
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    last_failure = failure;
    return failure.status;
  }
}

int current_device() {
  require(context_depth > 0 && state().context_holders[context_stack[context_depth - 1]] > 0,
          CUDA_ERROR_INVALID_CONTEXT, "invalid device context");
  return context_stack[context_depth - 1];
}

Memory& memory() { return state().memory; }

const std::shared_ptr<const Module>& module_of(CUfunction function) {
  return state().modules[reinterpret_cast<CUmodule>(function)];
}

}  // namespace emu

using namespace emu;

CUresult cuGetErrorString(CUresult status, const char** text) {
  *text = status == last_failure.status ? last_failure.reason.c_str() : nullptr;
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, [&] { *version = driver_version(); });
}

CUresult cuInit(unsigned flags) {
  return call(__func__, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "invalid argument");
    require(!archs().empty(), CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
    state().is_initialised = true;
  });
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&] {
    require(state().is_initialised, CUDA_ERROR_NOT_INITIALIZED, "initialization error");
    *count = static_cast<int>(archs().size());
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&] {
    arch_of(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call(__func__, [&] { std::snprintf(name, size, "Emulated sm_%d", arch_of(device)); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, [&] { *value = attribute_of(device, attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, [&] {
    arch_of(device);
    ++state().context_holders[device];
    *context = context_of(device);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, [&] {
    const int device = static_cast<int>(reinterpret_cast<uintptr_t>(context)) - 1;
    require(state().context_holders[device] > 0, CUDA_ERROR_INVALID_CONTEXT, "invalid device context");
    require(context_depth < context_stack.size(), CUDA_ERROR_INVALID_CONTEXT, "contexts are never popped");
    context_stack[context_depth++] = device;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call(__func__, [&] {
    const int device = current_device();
    if (context != nullptr) *context = context_of(device);
    --context_depth;
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call(__func__, [&] {
    *free = free_memory(current_device());
    *total = total_memory();
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return call(__func__, [&] {
    check_no_capture_forbids();
    require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation is empty");
    require(bytes <= free_memory(current_device()), CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    *address = memory().allocate(current_device(), bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call(__func__, [&] {
    check_no_capture_forbids();
    memory().locate(current_device(), address, 0);
    memory().free(address);
  });
}

CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned flags) {
  return call(__func__, [&] {
    check_no_capture_forbids();
    current_device();
    require(bytes > 0 && flags == 0, CUDA_ERROR_INVALID_VALUE, "invalid argument");
    *data = memory().pin(bytes);
  });
}

CUresult cuMemFreeHost(void* data) {
  return call(__func__, [&] {
    check_no_capture_forbids();
    current_device();
    memory().unpin(data);
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* data) {
  return call(__func__, [&] {
    const int arch = arch_of(current_device());
    const auto image = decode(static_cast<const char*>(data));
    if (!image) throw Failure{CUDA_ERROR_INVALID_IMAGE, "the code was not compiled under the emulator"};
    require(image->is_ptx || reinterpret_cast<uintptr_t>(data) % 8 == 0, CUDA_ERROR_INVALID_IMAGE,
            "a cubin is misaligned");
    check_driver_is_new_enough(*image);
    log((image->is_ptx ? "ptx sm_" : "cubin sm_") + std::to_string(image->arch));
    // A cubin runs on the later chips of its own major version, and PTX on every later chip.
    require(image->arch <= arch && (image->is_ptx || image->arch / 10 == arch / 10),
            CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device");
    *module = state().modules.add(std::make_shared<Module>(current_device(), image->object));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, [&] { state().modules.remove(module); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call(__func__, [&] {
    require(std::strcmp(state().modules[module]->kernel().name, name) == 0, CUDA_ERROR_NOT_FOUND,
            "named symbol not found");
    *function = reinterpret_cast<CUfunction>(module);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return call(__func__, [&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED,
            "the emulator lacks that attribute");
    require(value <= attribute_of(current_device(), CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
            CUDA_ERROR_INVALID_VALUE, "invalid argument");
    module_of(function)->allowed_dynamic_bytes = value;
  });
}
