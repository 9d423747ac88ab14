#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace kiln::runtime {

/// Memory on a model's device that belongs to a stream, and to no executor. Each backend has its own kind.
class Block {
 public:
  virtual ~Block() = default;
};

/// A backend's work on blocks, in order with its launches. It may be used between runs too. No count of bytes
/// is zero, except in `reserve`.
class BlockQueue {
 public:
  virtual ~BlockQueue() = default;

  /// Makes the block, if it is null, and gives it room for `bytes`. Its first `kept` bytes stay, even if this
  /// fails.
  virtual void reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) = 0;

  /// Between two blocks. It need not be done until `wait`, or the end of the run.
  virtual void copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) = 0;
  virtual void wait() = 0;

  // These are done when they return.
  virtual void write(Block& to, int64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(const Block& from, std::span<std::byte> bytes) = 0;
};

/// How much to allocate when `bytes` no longer fit in `capacity`, which is negative if nothing is allocated
/// yet. Memory that has grown once, as with each token of a text, will grow again, so it grows by at least a
/// quarter.
constexpr int64_t with_headroom(int64_t bytes, int64_t capacity) {
  return capacity > 0 && bytes - capacity < capacity / 4 ? capacity + capacity / 4 : bytes;
}

}  // namespace kiln::runtime
