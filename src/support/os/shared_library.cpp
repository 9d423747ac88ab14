#include "support/os/shared_library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#if defined(__ANDROID__)
#include <android/dlext.h>
#endif

#include <utility>

#include "support/os/descriptor.h"
#include "support/os/last_error.h"

namespace kiln {

SharedLibrary SharedLibrary::opened(void* handle) {
  if (handle == nullptr) return failed(dlerror());
  SharedLibrary library;
  library.handle_ = handle;
  return library;
}

SharedLibrary SharedLibrary::failed(std::string reason) {
  SharedLibrary library;
  library.failure_ = std::move(reason);
  return library;
}

SharedLibrary SharedLibrary::open(const std::string& name, Binding binding) {
  return opened(dlopen(name.c_str(), (binding == Binding::Now ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL));
}

SharedLibrary SharedLibrary::from_memory(std::span<const std::byte> bytes) {
  const Descriptor file(memfd_create("kiln-kernels", MFD_CLOEXEC));
  if (!file.valid() || !file.write_all(bytes)) return failed(last_system_error());
#if defined(__ANDROID__)
  // Its loader takes the descriptor itself, and lets an app load one that is in memory.
  const android_dlextinfo source{.flags = ANDROID_DLEXT_USE_LIBRARY_FD | ANDROID_DLEXT_FORCE_LOAD,
                                 .library_fd = file.get()};
  return opened(android_dlopen_ext("/kiln-kernels", RTLD_NOW | RTLD_LOCAL, &source));
#else
  // Given a path that it has seen, dlopen returns the old library, and the numbers of descriptors are reused.
  // So the path is made unique by the bits of the file's inode, written as "./" for 1 and "/" for 0, which do
  // not change where it leads.
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return failed(last_system_error());
  std::string path = "/proc/self/fd/";
  for (auto bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 != 0 ? "./" : "/";
  SharedLibrary library = open(path + std::to_string(file.get()));
  // That path would mean nothing to a user.
  if (library.failure_.starts_with("/proc/")) library.failure_.erase(0, library.failure_.find(' ') + 1);
  return library;
#endif
}

SharedLibrary SharedLibrary::whole_program() {
  SharedLibrary library;
  library.handle_ = RTLD_DEFAULT;
  return library;
}

void* SharedLibrary::find(const char* symbol) const { return is_open() ? dlsym(handle_, symbol) : nullptr; }

void SharedLibrary::close() { dlclose(handle_); }

bool is_library_loaded(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

std::optional<std::filesystem::path> file_loaded_at(const void* address) {
  Dl_info found;
  if (dladdr(address, &found) == 0) return std::nullopt;
  return found.dli_fname;
}

}  // namespace kiln
