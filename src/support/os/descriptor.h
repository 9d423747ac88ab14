#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace kiln {

/// Owns a file descriptor. A negative one is the result of a call that failed.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  bool valid() const { return number_ >= 0; }
  int get() const { return number_; }

  /// Returns whether all of `bytes` was written.
  [[nodiscard]] bool write_all(std::span<const std::byte> bytes) const;

  /// All that comes before the end, or before an error.
  std::string read_to_end() const;

 private:
  int number_;
};

}  // namespace kiln
