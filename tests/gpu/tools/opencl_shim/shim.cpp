// An OpenCL library for KILN_OPENCL_LIBRARY, which forwards to the real one. The environment, read at each
// call, says what it changes:
//
//   SHIM_HALF=1                      claims cl_khr_fp16, and emulates it with half.cl
//   SHIM_PREFIX=TEXT                 puts a line before each program's source
//   SHIM_FAIL_clCreateBuffer=-4      fails every call of a function with that status
//   SHIM_INFO_0x1016=0               gives that number or text for a property of a device or a kernel
//   SHIM_LOG=FILE                    appends the name of each call, and "wait" for each that blocks

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <optional>
#include <tuple>

#include "runtime/opencl/api.h"

namespace {

using kiln::runtime::opencl::Api;

std::optional<std::string> setting(const std::string& name) {
  const char* const value = std::getenv(("SHIM_" + name).c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

void log(std::string_view line) {
  if (const auto path = setting("LOG")) std::ofstream(*path, std::ios::app) << line << '\n';
}

const Api& real() {
  static const Api functions = [] {
    void* const library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) std::abort();
    Api found;
#define FIND(name) found.name = reinterpret_cast<decltype(found.name)>(dlsym(library, #name));
    KILN_OPENCL_FUNCTIONS(FIND)
    return found;
  }();
  return functions;
}

cl_int answer_with_text(const std::string& text, size_t size, void* value, size_t* needed) {
  if (needed != nullptr) *needed = text.size() + 1;
  if (value == nullptr) return CL_SUCCESS;
  if (size <= text.size()) return CL_INVALID_VALUE;
  std::memcpy(value, text.c_str(), text.size() + 1);
  return CL_SUCCESS;
}

/// Whether the environment had an answer.
bool answer_from_settings(cl_uint property, size_t size, void* value, size_t* needed) {
  std::array<char, 16> name{};
  std::snprintf(name.data(), name.size(), "INFO_%#x", property);
  const auto text = setting(name.data());
  if (!text) return false;
  if (text->find_first_not_of("0123456789") != std::string::npos) {
    answer_with_text(*text, size, value, needed);
  } else {
    const uint64_t number = std::stoull(*text);
    std::memcpy(value, &number, std::min(size, sizeof(number)));
  }
  return true;
}

cl_int device_info(cl_device_id device, cl_device_info property, size_t size, void* value, size_t* needed) {
  if (answer_from_settings(property, size, value, needed)) return CL_SUCCESS;
  if (property != CL_DEVICE_EXTENSIONS || !setting("HALF")) {
    return real().clGetDeviceInfo(device, property, size, value, needed);
  }
  std::array<char, 16384> extensions{};
  real().clGetDeviceInfo(device, property, extensions.size(), extensions.data(), nullptr);
  return answer_with_text(std::string("cl_khr_fp16 ") + extensions.data(), size, value, needed);
}

cl_int kernel_info(cl_kernel kernel, cl_device_id device, cl_uint property, size_t size, void* value,
                   size_t* needed) {
  if (answer_from_settings(property, size, value, needed)) return CL_SUCCESS;
  return real().clGetKernelWorkGroupInfo(kernel, device, property, size, value, needed);
}

cl_program create_program(cl_context context, cl_uint count, const char** texts, const size_t* lengths,
                          cl_int* status) {
  std::string source;
  for (cl_uint i = 0; i < count; ++i) source.append(texts[i], lengths[i]);
  // As on a real device, half arithmetic is an error in a program that does not ask for it.
  if (setting("HALF") && source.find("cl_khr_fp16") != std::string::npos) {
    std::ifstream prelude(HALF_PRELUDE);
    source = std::string(std::istreambuf_iterator<char>(prelude), {}) + "#line 1\n" + source;
  }
  if (const auto prefix = setting("PREFIX")) source = *prefix + '\n' + source;
  const char* text = source.c_str();
  return real().clCreateProgramWithSource(context, 1, &text, nullptr, status);
}

/// Logs the properties that follow the platform, which are some vendor's.
cl_context create_context(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                          void (*notify)(const char*, const void*, size_t, void*), void* data,
                          cl_int* status) {
  for (const auto* more = properties + 2; *more != 0; more += 2)
    log(std::to_string(more[0]) + "=" + std::to_string(more[1]));
  const std::array<cl_context_properties, 3> platform = {properties[0], properties[1], 0};
  return real().clCreateContext(platform.data(), count, devices, notify, data, status);
}

const Api& altered() {
  static const Api functions = [] {
    Api changed = real();
    changed.clGetDeviceInfo = device_info;
    changed.clGetKernelWorkGroupInfo = kernel_info;
    changed.clCreateProgramWithSource = create_program;
    changed.clCreateContext = create_context;
    return changed;
  }();
  return functions;
}

template <const char* Name, auto Member, typename Result, typename... Args>
Result forward(Args... args) {
  const std::string name = Name;
  const std::tuple arguments(args...);
  log(name);
  if constexpr (std::string_view(Name) == "clEnqueueReadBuffer" ||
                std::string_view(Name) == "clEnqueueWriteBuffer") {
    if (std::get<2>(arguments) == CL_TRUE) log("wait");
  }
  if (name == "clFinish") log("wait");

  const auto status = setting("FAIL_" + name);
  if (!status) return (altered().*Member)(args...);
  // A device that reports a failure has stopped. PoCL must not still be at work when the process exits.
  if (name == "clFinish") (altered().*Member)(args...);
  if constexpr (std::is_pointer_v<Result>) {
    *std::get<sizeof...(Args) - 1>(arguments) = std::stoi(*status);
    return nullptr;
  } else {
    return std::stoi(*status);
  }
}

}  // namespace

// An indirect function is chosen when it is looked up, so a template can stand in for it.
#define EXPORT(name)                                                                       \
  constexpr char name##_text[] = #name;                                                    \
  extern "C" decltype(&name) resolve_##name() { return forward<name##_text, &Api::name>; } \
  extern "C" [[gnu::visibility("default"), gnu::ifunc("resolve_" #name)]] decltype(name) name;
KILN_OPENCL_FUNCTIONS(EXPORT)
