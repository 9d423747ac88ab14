#include "support/os/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "support/error.h"
#include "support/error_kinds.h"
#include "support/os/last_error.h"
#include "support/os/pages.h"

namespace kiln {

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)),
      // Without O_NONBLOCK, opening a named pipe would wait for a writer before it could be refused.
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_.valid() || fstat(descriptor_.get(), &status) != 0) cannot_read(last_system_error());
  if (S_ISDIR(status.st_mode)) cannot_read("it is a directory");
  if (!S_ISREG(status.st_mode)) cannot_read("it is not a regular file");
  size_ = static_cast<size_t>(status.st_size);
}

Array InputFile::read(size_t offset, size_t count) const {
  Array bytes(DType::U8, {static_cast<int64_t>(count)});
  for (size_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_.get(), bytes.data() + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) cannot_read("it was truncated while it was being read");
    if (got < 0 && errno != EINTR) cannot_read(last_system_error());
    if (got > 0) done += static_cast<size_t>(got);
  }
  return bytes;
}

Array InputFile::map(size_t offset, size_t count) const {
  if (count == 0) return {DType::U8, {0}};
  const size_t into_page = offset % page_size();
  const size_t length = into_page + count;
  void* const page = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_.get(),
                          static_cast<off_t>(offset - into_page));
  if (page == MAP_FAILED && errno == ENOMEM) {
    fail<OutOfMemoryError>("out of memory: cannot map {} bytes of {}", count, path_.string());
  }
  if (page == MAP_FAILED) cannot_read(last_system_error());
  std::shared_ptr<void> mapping(page, [length](void* start) { unmap_pages(start, length); });
  return Array::view(DType::U8, {static_cast<int64_t>(count)}, static_cast<std::byte*>(page) + into_page,
                     std::move(mapping));
}

void InputFile::cannot_read(std::string_view reason) const {
  fail("{}: cannot read the file: {}", path_.string(), reason);
}

Array read_file(const std::filesystem::path& path) {
  const InputFile file(path);
  return file.read(0, file.size());
}

std::string read_if_present(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string contents;
  std::array<char, 4096> chunk{};
  while (file.valid()) {
    const ssize_t got = read(file.get(), chunk.data(), chunk.size());
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) break;
    contents.append(chunk.data(), static_cast<size_t>(got));
  }
  return contents;
}

}  // namespace kiln
