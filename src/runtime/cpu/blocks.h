#pragma once

#include "runtime/blocks.h"

namespace kiln::runtime {

/// A large block is whole pages, which are never copied as it grows, and take no memory until they are used.
class HostBlocks final : public BlockQueue {
 public:
  static std::byte* data_of(const Block& block);

  void reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) override;
  void copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) override;
  void wait() override {}
  void write(Block& to, int64_t offset, std::span<const std::byte> bytes) override;
  void read(const Block& from, std::span<std::byte> bytes) override;
};

}  // namespace kiln::runtime
