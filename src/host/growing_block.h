#pragma once

#include <cstddef>
#include <span>

#include "kiln/array.h"

namespace kiln {

/// Bytes that are put together from parts, and reserve memory only as they are filled. If each part is
/// released once it is in, the two together never take much more than the whole.
class GrowingBlock {
 public:
  explicit GrowingBlock(size_t size) : size_(size) {}
  GrowingBlock(const GrowingBlock&) = delete;
  GrowingBlock& operator=(const GrowingBlock&) = delete;
  ~GrowingBlock();

  /// What no part covers is zero.
  void put(size_t offset, std::span<const std::byte> part);

  /// All `size` bytes, aligned to a page.
  Array finish() &&;

 private:
  void reserve(size_t bytes);

  const size_t size_;
  std::byte* data_ = nullptr;
  size_t reserved_ = 0;
};

}  // namespace kiln
