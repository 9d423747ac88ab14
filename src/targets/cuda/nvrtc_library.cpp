// Finds NVRTC, wherever it was installed.
#include "targets/cuda/nvrtc_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <sys/auxv.h>

#include <filesystem>

#include "runtime/cuda/driver.h"
#include "support/containers.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/scope_exit.h"

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

/// What matches `pattern` under `folder`, whose own name is taken literally.
std::vector<fs::path> matches(const fs::path& folder, std::string_view pattern) {
  if (folder.empty()) return {};
  std::string escaped;
  for (const char letter : folder.string()) {
    escaped += letter == '/' ? std::string{'/'} : std::string{'\\', letter};
  }
  glob_t found = {};
  const ScopeExit release([&] { globfree(&found); });
  if (glob(fmt::format("{}/{}", escaped, pattern).c_str(), 0, nullptr, &found) != 0) return {};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

/// Where pip may have installed packages for the Python that runs Kiln, or that came with it.
std::vector<fs::path> site_packages() {
  std::vector<fs::path> folders;
  if (Dl_info self; dladdr(reinterpret_cast<const void*>(&site_packages), &self) != 0) {
    folders.push_back(fs::path(self.dli_fname).parent_path().parent_path());
  }
  // Unlike /proc/self/exe, this does not follow a virtual environment's links out of it.
  const fs::path command = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  for (const fs::path& prefix : std::vector<fs::path>{
           command.parent_path() / "..", path_variable("VIRTUAL_ENV"), path_variable("CONDA_PREFIX"),
           environment_variable("HOME") + "/.local", "/usr/local"}) {
    append(folders, matches(prefix, "lib/python3*/*-packages"));
  }
  return folders;
}

std::vector<fs::path> candidates(int major) {
  const std::string name = fmt::format("libnvrtc.so.{}", major);
  std::vector<fs::path> paths = {name};
  for (const std::string& toolkit :
       {path_variable("CUDA_HOME"), environment_variable("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    append(paths, matches(toolkit, "lib64/" + name));
  }
  for (const fs::path& folder : site_packages()) append(paths, matches(folder, "nvidia/cu*/lib/" + name));
  return paths;
}

void* try_to_open(const fs::path& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  // NVRTC opens this by name, and some of its packages do not tell it where. If it is absent, NVRTC says so.
  for (const fs::path& builtins : matches(path.parent_path(), "libnvrtc-builtins.so.*")) {
    dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

void* open_library() {
  if (const std::string path = path_variable("KILN_NVRTC_LIBRARY"); !path.empty()) {
    if (void* const library = try_to_open(path)) return library;
    fail("cannot open NVRTC, which KILN_NVRTC_LIBRARY names: {}", dlerror());
  }
  // A driver cannot load what a later major version of NVRTC has compiled.
  const auto driver = runtime::cuda::driver_version();
  const bool prefers_12 = driver && driver->major == 12;
  for (const int major : prefers_12 ? std::array{12, 13} : std::array{13, 12}) {
    for (const fs::path& path : candidates(major)) {
      if (void* const library = try_to_open(path)) return library;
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
  static void* const library = open_library();
  void* const symbol = dlsym(library, name);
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
