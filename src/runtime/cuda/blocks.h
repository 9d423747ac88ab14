#pragma once

#include "runtime/blocks.h"
#include "runtime/cuda/context.h"

namespace kiln::runtime::cuda {

/// A block that grows is copied to a larger one. Each call makes the context current for itself.
class DeviceBlocks final : public BlockQueue {
 public:
  /// `stream` must outlive this.
  DeviceBlocks(CUctx_st* context, CUstream_st* stream) : context_(context), stream_(stream) {}

  static Address address_of(const Block& block);

  void reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) override;
  void copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) override;
  void wait() override;
  void write(Block& to, int64_t offset, std::span<const std::byte> bytes) override;
  void read(const Block& from, std::span<std::byte> bytes) override;

 private:
  CUctx_st* context_;
  CUstream_st* stream_;
};

}  // namespace kiln::runtime::cuda
