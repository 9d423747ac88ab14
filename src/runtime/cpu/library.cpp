#include "runtime/cpu/library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#if defined(__GLIBC__)
#include <gnu/lib-names.h>
#endif

#include "runtime/cpu/features.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/descriptor.h"
#include "support/error.h"

namespace kiln::runtime {
namespace {

[[noreturn]] void cannot_load(std::string_view reason) { fail("cannot load the model's code: {}", reason); }

void check_features(const Program& program) {
  const std::vector<std::string> host = host_cpu_features();
  const auto missing = filter(program.features, [&](const auto& name) { return !contains(host, name); });
  if (missing.empty()) return;
  fail(
      "the model was compiled for '{}', and this CPU lacks {}\n"
      "  hint: compile it on this machine, or for an older CPU such as 'cpu:arch=x86-64-v2'",
      program.target, fmt::join(missing, ", "));
}

/// Generated code names no library, so its calls to powf, __extendhfsf2 and the like resolve only in
/// the global scope. In a plug-in, such as a Python extension, our own libraries are not in it.
void make_system_libraries_global() {
#if defined(__GLIBC__)
  for (const char* name : {LIBM_SO, LIBGCC_S_SO}) {
    if (dlopen(name, RTLD_LAZY | RTLD_GLOBAL) == nullptr) cannot_load(dlerror());
  }
#endif
}

/// Given a path that it has seen, dlopen returns the old library, and descriptors' numbers are reused.
/// So the path also spells out the file's inode, which is not, in separators that lead nowhere else.
std::string unique_path(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) cannot_load(last_system_error());
  std::string path = "/proc/self/fd/";
  for (auto bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 != 0 ? "./" : "/";
  return path + std::to_string(file.get());
}

std::shared_ptr<void> open_shared_object(std::span<const std::byte> bytes) {
  const Descriptor file(memfd_create("kiln-kernels", MFD_CLOEXEC));
  if (!file.valid() || !file.write_all(bytes)) cannot_load(last_system_error());
  make_system_libraries_global();
  void* const handle = dlopen(unique_path(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string_view message = dlerror();
    const size_t path_end = message.starts_with("/proc/") ? message.find(' ') + 1 : 0;
    cannot_load(message.substr(path_end));
  }
  return {handle, dlclose};
}

}  // namespace

Library::Library(const Program& program) {
  check_features(program);
  if (program.kernels.empty()) return;
  handle_ = open_shared_object(bytes_of(program.code));
  entries_ = map(program.kernels, [&](const Kernel& kernel) {
    void* const entry = dlsym(handle_.get(), kernel.symbol.c_str());
    if (entry == nullptr) cannot_load(fmt::format("it has no kernel '{}'", kernel.symbol));
    return reinterpret_cast<KernelEntry>(entry);
  });
}

}  // namespace kiln::runtime
