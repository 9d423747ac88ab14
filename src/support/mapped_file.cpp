#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "support/descriptor.h"
#include "support/error.h"

namespace kiln {
namespace {

[[noreturn]] void cannot_read(const std::filesystem::path& path, std::string_view reason) {
  fail("{}: cannot read the file: {}", path.string(), reason);
}

}  // namespace

Array map_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer before it could be refused.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.valid() || fstat(file.get(), &status) != 0) cannot_read(path, last_system_error());
  if (S_ISDIR(status.st_mode)) cannot_read(path, "it is a directory");
  if (!S_ISREG(status.st_mode)) cannot_read(path, "it is not a regular file");

  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {DType::U8, {0}};
  void* const data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) cannot_read(path, last_system_error());
  std::shared_ptr<void> mapping(data, [size](void* start) { munmap(start, size); });
  return Array::view(DType::U8, {status.st_size}, data, std::move(mapping));
}

}  // namespace kiln
