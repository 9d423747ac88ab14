// OpenCL is not linked, so that Kiln runs where there is none. The library is opened when a model first needs
// it, and every call goes through `api()`.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace kiln::runtime::opencl {

// clang-format off
#define KILN_OPENCL_FUNCTIONS(X)                                                                      \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext)    \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramInfo)     \
  X(clGetProgramBuildInfo) X(clReleaseProgram)                                                        \
  X(clCreateKernel) X(clGetKernelWorkGroupInfo) X(clSetKernelArg) X(clReleaseKernel)                  \
  X(clCreateBuffer) X(clCreateSubBuffer) X(clCreateImage) X(clReleaseMemObject)                       \
  X(clCreateCommandQueue) X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer) X(clEnqueueNDRangeKernel)    \
  X(clEnqueueCopyBuffer) X(clFinish) X(clReleaseCommandQueue) X(clGetEventProfilingInfo)              \
  X(clReleaseEvent) X(clFlush)
// clang-format on

/// The part of OpenCL 1.2 that Kiln calls.
struct Api {
#define KILN_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  KILN_OPENCL_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// Opens the OpenCL library the first time, for good. Throws if there is none, or if `is_inherited()`.
const Api& api();

/// Whether this process, or one that it was forked from, has opened the library.
bool is_open();

/// Whether the library was opened before a fork. A driver's threads and queues do not survive one.
bool is_inherited();

/// Such as "CL_OUT_OF_RESOURCES".
std::string status_name(cl_int status);

/// Throws "OpenCL cannot `action`: CL_..." unless the status is a success.
void check(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_program program) const;
  void operator()(cl_kernel kernel) const;
  void operator()(cl_mem memory) const;
  void operator()(cl_command_queue queue) const;
  void operator()(cl_event event) const;
};

/// Owns one reference to an OpenCL object.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Reads a property through one of the clGet...Info functions. `subject` is what precedes the size.
template <typename T>
T query(std::string_view action, auto get, auto... subject) {
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    check(get(subject..., 0, nullptr, &size), action);
    value.resize(size);
    if (size != 0) check(get(subject..., size, value.data(), nullptr), action);
    value.erase(value.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  } else {
    check(get(subject..., sizeof(value), &value, nullptr), action);
  }
  return value;
}

}  // namespace kiln::runtime::opencl
