#pragma once

#include "runtime/blocks.h"
#include "runtime/opencl/context.h"

namespace kiln::runtime::opencl {

/// Blocks are buffers, and one that grows is copied to a larger one.
class DeviceBlocks final : public BlockQueue {
 public:
  /// `queue` must outlive this.
  DeviceBlocks(const Context& context, cl_command_queue queue) : context_(context), queue_(queue) {}

  static const Memory& memory_of(const Block& block);

  void reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) override;
  void copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) override;
  void wait() override;
  void write(Block& to, int64_t offset, std::span<const std::byte> bytes) override;
  void read(const Block& from, std::span<std::byte> bytes) override;

 private:
  const Context& context_;
  cl_command_queue queue_;
};

}  // namespace kiln::runtime::opencl
