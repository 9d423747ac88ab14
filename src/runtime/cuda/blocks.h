#pragma once

#include "runtime/blocks.h"
#include "runtime/cuda/queue.h"

namespace kiln::runtime::cuda {

/// A block that grows is copied to a larger one. Each call makes the context current for itself.
class DeviceBlocks final : public BlockQueue {
 public:
  /// `queue` must outlive this.
  explicit DeviceBlocks(Queue& queue) : queue_(queue) {}

  /// The address of a block, for work that is about to be queued. That follows the block's last run, which
  /// may have been another executor's. The context must be current.
  Address use(const Block& block) const;

  void reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) override;
  void copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) override;
  void wait() override;
  void write(Block& to, int64_t offset, std::span<const std::byte> bytes) override;
  void read(const Block& from, std::span<std::byte> bytes) override;

 private:
  Queue& queue_;
};

}  // namespace kiln::runtime::cuda
