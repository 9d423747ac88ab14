#include "runtime/opencl/api.h"

#include <atomic>
#include <vector>

#include "support/environment.h"
#include "support/error.h"
#include "support/os/ids.h"
#include "support/os/shared_library.h"

namespace kiln::runtime::opencl {
namespace {

/// The process that opened the library, if any has.
std::atomic<ProcessId> opener = 0;

#if defined(__ANDROID__)
constexpr std::string_view kRemedy =
    "from API level 31 on, an app's manifest must name the library in a uses-native-library element";
#else
constexpr std::string_view kRemedy = "install a driver";
#endif

std::vector<std::string> usual_libraries() {
  // An app may open a vendor's library only by its bare name. Other programs need the paths.
  std::vector<std::string> names = {"libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libOpenCL-pixel.so",
                                    "libPVROCL.so"};
#if defined(__ANDROID__)
  // A phone has no loader, and each vendor has its own place and name for the driver.
  const std::string_view lib = sizeof(void*) == 8 ? "lib64" : "lib";
  for (const char* root : {"/vendor", "/system/vendor", "/system"}) {
    for (const char* file : {"libOpenCL.so", "egl/libGLES_mali.so", "libPVROCL.so"}) {
      names.push_back(fmt::format("{}/{}/{}", root, lib, file));
    }
  }
#endif
  return names;
}

SharedLibrary open_library() {
  if (const std::string path = path_variable("KILN_OPENCL_LIBRARY"); !path.empty()) {
    SharedLibrary library = SharedLibrary::open(path);
    if (!library.is_open()) {
      fail("cannot open the OpenCL library that KILN_OPENCL_LIBRARY names: {}", library.failure());
    }
    return library;
  }
  // One that is linked or preloaded comes first, which is how Oclgrind and tracers step in.
  SharedLibrary program = SharedLibrary::whole_program();
  if (program.find("clGetPlatformIDs") != nullptr) return program;

  std::string reasons;
  for (const std::string& name : usual_libraries()) {
    SharedLibrary library = SharedLibrary::open(name);
    if (library.is_open()) return library;
    reasons += fmt::format("\n  {}", library.failure());
  }
  fail("there is no OpenCL library{}\n  hint: {}, or set KILN_OPENCL_LIBRARY to its path", reasons, kRemedy);
}

Api open_api() {
  const SharedLibrary library = open_library();
  // A Pixel's library must be switched on, and then hands out its functions itself.
  if (void* const enable = library.find("enableOpenCL")) reinterpret_cast<void (*)()>(enable)();
  const auto hand_out = reinterpret_cast<void* (*)(const char*)>(library.find("loadOpenCLPointer"));
  const auto find = [&](const char* name) {
    void* const function = hand_out != nullptr ? hand_out(name) : library.find(name);
    if (function == nullptr) fail("the OpenCL library has no {}; Kiln needs OpenCL 1.2 or later", name);
    return function;
  };
  Api functions;
#define KILN_FIND(name) functions.name = reinterpret_cast<decltype(functions.name)>(find(#name));
  KILN_OPENCL_FUNCTIONS(KILN_FIND)
#undef KILN_FIND
  opener = process_id();
  return functions;
}

/// A release fails only if the handle is invalid, and a destructor has nobody to tell.
void release(auto Api::* function, auto handle) {
  if (!is_inherited()) (api().*function)(handle);
}

}  // namespace

const Api& api() {
  if (is_inherited()) {
    fail(
        "this process was forked from one that had run OpenCL, and a driver does not survive that\n"
        "  hint: fork before the first run, or start the process afresh (\"spawn\" in Python)");
  }
  static const Api functions = open_api();
  return functions;
}

bool is_open() { return opener != 0; }
bool is_inherited() { return is_open() && opener != process_id(); }

void Release::operator()(cl_program program) const { release(&Api::clReleaseProgram, program); }
void Release::operator()(cl_kernel kernel) const { release(&Api::clReleaseKernel, kernel); }
void Release::operator()(cl_mem memory) const { release(&Api::clReleaseMemObject, memory); }
void Release::operator()(cl_command_queue queue) const { release(&Api::clReleaseCommandQueue, queue); }
void Release::operator()(cl_event event) const { release(&Api::clReleaseEvent, event); }

}  // namespace kiln::runtime::opencl
