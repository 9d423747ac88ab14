#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "kiln/array.h"
#include "support/os/descriptor.h"

namespace kiln {

/// A regular file that is open for reading. Errors name its path, and what it gives outlives it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  /// As it was when it was opened.
  size_t size() const { return size_; }

  /// A copy of some of the bytes, aligned to 64.
  Array read(size_t offset, size_t count) const;

  /// A read-only view of them. A later write to the file shows in it, and a truncation makes it fault.
  Array map(size_t offset, size_t count) const;

 private:
  [[noreturn]] void cannot_read(std::string_view reason) const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  size_t size_ = 0;
};

/// A copy of the whole file.
Array read_file(const std::filesystem::path& path);

/// All that can be read of a file that may be absent, or may not know its size, as those in /proc do not.
/// The runtime uses this and no std::ifstream, whose locales would be a third of a static build.
std::string read_if_present(const std::filesystem::path& path);

}  // namespace kiln
