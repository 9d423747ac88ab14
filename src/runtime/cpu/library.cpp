#include "runtime/cpu/library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#if defined(__ANDROID__)
#include <android/dlext.h>
#endif

#include <array>

#include "runtime/cpu/architecture.h"
#include "runtime/cpu/features.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/os/descriptor.h"
#include "support/os/fork_safe_lock.h"

namespace kiln::runtime {
namespace {

/// The system's loader, and the tables that loading fills on first use. A fork must find neither half
/// changed.
struct Loader {
  static void after_fork() {}
};

[[noreturn]] void cannot_load(std::string_view reason) { fail("cannot load the model's code: {}", reason); }

void check_features(const Program& program) {
  const std::vector<std::string> host = host_cpu_features();
  const auto missing = filter(program.features, [&](const auto& name) { return !contains(host, name); });
  if (missing.empty()) return;
  fail(
      "the model was compiled for '{}', and this CPU lacks {}\n"
      "  hint: compile it for '{}'",
      program.target, fmt::join(missing, ", "), host_cpu_target());
}

#if defined(__ANDROID__)
constexpr std::array kSystemLibraries = {"libm.so"};

/// Its loader takes the descriptor itself, and lets an app load one that is in memory.
void* open_descriptor(const Descriptor& file) {
  const android_dlextinfo source{.flags = ANDROID_DLEXT_USE_LIBRARY_FD | ANDROID_DLEXT_FORCE_LOAD,
                                 .library_fd = file.get()};
  return android_dlopen_ext("/kiln-kernels", RTLD_NOW | RTLD_LOCAL, &source);
}
#else
/// libgcc_s has the conversions of float16 that older x86 processors lack.
constexpr std::array kSystemLibraries = {"libm.so.6", "libgcc_s.so.1"};

/// Given a path that it has seen, dlopen returns the old library, and descriptors' numbers are reused.
/// So the path also spells out the file's inode, which is not, in separators that lead nowhere else.
void* open_descriptor(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) cannot_load(last_system_error());
  std::string path = "/proc/self/fd/";
  for (auto bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 != 0 ? "./" : "/";
  return dlopen((path + std::to_string(file.get())).c_str(), RTLD_NOW | RTLD_LOCAL);
}
#endif

void close_shared_object(void* handle) {
  const ForkSafeLock<Loader> lock;
  dlclose(handle);
}

std::shared_ptr<void> open_shared_object(std::span<const std::byte> bytes) {
  const Descriptor file(memfd_create("kiln-kernels", MFD_CLOEXEC));
  if (!file.valid() || !file.write_all(bytes)) cannot_load(last_system_error());
  void* const handle = open_descriptor(file);
  if (handle == nullptr) {
    const std::string_view message = dlerror();
    const size_t path_end = message.starts_with("/proc/") ? message.find(' ') + 1 : 0;
    cannot_load(message.substr(path_end));
  }
  return {handle, close_shared_object};
}

/// The search of libm takes in libc, which it depends on. The libraries stay open, as the address must last.
void* system_function(const char* name) {
  for (const char* library : kSystemLibraries) {
    void* const handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) cannot_load(dlerror());
    if (void* const address = dlsym(handle, name)) return address;
  }
  cannot_load(fmt::format("it calls '{}', which is not in {}", name, fmt::join(kSystemLibraries, " or ")));
}

void bind_imports(void* code) {
  auto* const imports = static_cast<Import*>(dlsym(code, kImports));
  for (Import* next = imports; next != nullptr && next->name != nullptr; ++next) {
    next->address = system_function(next->name);
  }
}

}  // namespace

Library::Library(const Program& program) {
  const ForkSafeLock<Loader> lock;
  check_features(program);
  if (program.kernels.empty()) return;
  handle_ = open_shared_object(bytes_of(program.code));
  bind_imports(handle_.get());
  entries_ = map(program.kernels, [&](const Kernel& kernel) {
    void* const entry = dlsym(handle_.get(), kernel.symbol.c_str());
    if (entry == nullptr) cannot_load(fmt::format("it has no kernel '{}'", kernel.symbol));
    return reinterpret_cast<KernelEntry>(entry);
  });
}

}  // namespace kiln::runtime
