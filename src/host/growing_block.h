#pragma once

#include <cstddef>
#include <span>

#include "kiln/array.h"

namespace kiln {

/// A block that is assembled from parts, and reserves memory only as it is filled. If the caller releases
/// each part once it is in, the parts and the block together never take much more than the whole. That keeps
/// a compile from holding the weights twice.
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
