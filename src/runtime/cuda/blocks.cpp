#include "runtime/cuda/blocks.h"

namespace kiln::runtime::cuda {
namespace {

struct DeviceBlock final : Block {
  Memory memory;
};

const Memory& memory_of(const Block& block) { return static_cast<const DeviceBlock&>(block).memory; }

}  // namespace

Address DeviceBlocks::address_of(const Block& block) { return memory_of(block).address(); }

void DeviceBlocks::reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) {
  if (block && memory_of(*block).holds(bytes)) return;
  const ContextScope scope(context_);
  auto larger = std::make_unique<DeviceBlock>();
  larger->memory =
      Memory(context_, with_headroom(bytes, block ? memory_of(*block).bytes() : -1), "a stream's state");
  if (kept > 0) {
    copy(*larger, 0, *block, 0, kept);
    wait();
  }
  block = std::move(larger);
}

void DeviceBlocks::copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) {
  const ContextScope scope(context_);
  driver().copy_on_device(address_of(to) + to_offset, address_of(from) + from_offset, bytes, stream_);
}

void DeviceBlocks::wait() {
  const ContextScope scope(context_);
  driver().stream_synchronize(stream_);
}

void DeviceBlocks::write(Block& to, int64_t offset, std::span<const std::byte> bytes) {
  const ContextScope scope(context_);
  driver().copy_to_device(address_of(to) + offset, bytes.data(), bytes.size(), stream_);
  wait();
}

void DeviceBlocks::read(const Block& from, std::span<std::byte> bytes) {
  const ContextScope scope(context_);
  driver().copy_to_host(bytes.data(), address_of(from), bytes.size(), stream_);
  wait();
}

}  // namespace kiln::runtime::cuda
