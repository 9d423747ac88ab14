// Finds NVRTC, wherever it was installed.
#include "targets/cuda/nvrtc_library.h"

#include <filesystem>

#include "runtime/cuda/driver.h"
#include "support/containers.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/os/command.h"
#include "support/os/find_files.h"
#include "support/os/shared_library.h"

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

/// Where pip may have installed packages for the Python that runs Kiln, or that came with it.
std::vector<fs::path> site_packages() {
  std::vector<fs::path> folders;
  if (const auto self = file_loaded_at(reinterpret_cast<const void*>(&site_packages))) {
    folders.push_back(self->parent_path().parent_path());
  }
  for (const fs::path& prefix : std::vector<fs::path>{
           command_path().parent_path() / "..", path_variable("VIRTUAL_ENV"), path_variable("CONDA_PREFIX"),
           environment_variable("HOME") + "/.local", "/usr/local"}) {
    append(folders, find_files(prefix, "lib/python3*/*-packages"));
  }
  return folders;
}

std::vector<fs::path> candidates(int major) {
  const std::string name = fmt::format("libnvrtc.so.{}", major);
  std::vector<fs::path> paths = {name};
  for (const std::string& toolkit :
       {path_variable("CUDA_HOME"), environment_variable("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    append(paths, find_files(toolkit, "lib64/" + name));
  }
  for (const fs::path& folder : site_packages()) append(paths, find_files(folder, "nvidia/cu*/lib/" + name));
  return paths;
}

SharedLibrary try_to_open(const fs::path& path) {
  SharedLibrary library = SharedLibrary::open(path);
  if (!library.is_open()) return library;
  // NVRTC opens this by name, and some of its packages do not tell it where. If it is absent, NVRTC says so.
  for (const fs::path& builtins : find_files(path.parent_path(), "libnvrtc-builtins.so.*")) {
    SharedLibrary::open(builtins);
  }
  return library;
}

SharedLibrary open_library() {
  if (const std::string path = path_variable("KILN_NVRTC_LIBRARY"); !path.empty()) {
    SharedLibrary library = try_to_open(path);
    if (library.is_open()) return library;
    fail("cannot open NVRTC, which KILN_NVRTC_LIBRARY names: {}", library.failure());
  }
  // A driver cannot load what a later major version of NVRTC has compiled.
  const auto driver = runtime::cuda::driver_version();
  const bool prefers_12 = driver && driver->major == 12;
  for (const int major : prefers_12 ? std::array{12, 13} : std::array{13, 12}) {
    for (const fs::path& path : candidates(major)) {
      SharedLibrary library = try_to_open(path);
      if (library.is_open()) return library;
    }
  }
  fail(
      "compiling for CUDA needs NVRTC 12 or 13, which is not on the library path, in the CUDA toolkit or "
      "among Python's packages\n"
      "  hint: pip install {}, or set KILN_NVRTC_LIBRARY to the path of libnvrtc.so",
      prefers_12 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc");
}

}  // namespace

void* find_nvrtc_symbol(const char* name) {
  static const SharedLibrary library = open_library();
  void* const symbol = library.find(name);
  if (symbol == nullptr) fail("the NVRTC library has no function {}; Kiln needs version 12 or later", name);
  return symbol;
}

void check(NvrtcStatus status, const char* call) {
  if (status == NvrtcStatus::Success) return;
  const auto describe =
      reinterpret_cast<const char* (*)(NvrtcStatus)>(find_nvrtc_symbol("nvrtcGetErrorString"));
  fail("NVRTC failed in {}: {}", call, describe(status));
}

const Nvrtc& nvrtc() {
  static const Nvrtc opened;
  return opened;
}

}  // namespace kiln::cuda
