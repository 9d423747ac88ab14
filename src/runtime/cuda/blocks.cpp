#include "runtime/cuda/blocks.h"

namespace kiln::runtime::cuda {
namespace {

struct DeviceBlock final : Block {
  ~DeviceBlock() override { wait_before_release(last_run); }

  Memory memory;
  mutable RunEnd last_run;
};

const Memory& memory_of(const Block& block) { return static_cast<const DeviceBlock&>(block).memory; }

}  // namespace

Address DeviceBlocks::use(const Block& block) const {
  RunEnd& last_run = static_cast<const DeviceBlock&>(block).last_run;
  queue_.follow(last_run);
  last_run = queue_.end();
  return memory_of(block).address();
}

void DeviceBlocks::reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) {
  if (block && memory_of(*block).holds(bytes)) return;
  const ContextScope scope(queue_.context());
  auto larger = std::make_unique<DeviceBlock>();
  larger->memory = Memory(queue_.context(), with_headroom(bytes, block ? memory_of(*block).bytes() : -1),
                          "a stream's state");
  if (kept > 0) copy(*larger, 0, *block, 0, kept);
  if (block) wait();
  block = std::move(larger);
}

void DeviceBlocks::copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) {
  const ContextScope scope(queue_.context());
  driver().copy_on_device(use(to) + to_offset, use(from) + from_offset, bytes, queue_.stream());
}

void DeviceBlocks::wait() {
  const ContextScope scope(queue_.context());
  queue_.wait();
}

void DeviceBlocks::write(Block& to, int64_t offset, std::span<const std::byte> bytes) {
  const ContextScope scope(queue_.context());
  driver().copy_to_device(use(to) + offset, bytes.data(), bytes.size(), queue_.stream());
  wait();
}

void DeviceBlocks::read(const Block& from, std::span<std::byte> bytes) {
  const ContextScope scope(queue_.context());
  driver().copy_to_host(bytes.data(), use(from), bytes.size(), queue_.stream());
  wait();
}

}  // namespace kiln::runtime::cuda
