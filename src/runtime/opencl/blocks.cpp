#include "runtime/opencl/blocks.h"

namespace kiln::runtime::opencl {
namespace {

struct DeviceBlock final : Block {
  Memory memory;
  int64_t capacity = 0;
};

cl_mem handle_of(const Block& block) { return DeviceBlocks::memory_of(block).handle.get(); }

}  // namespace

const Memory& DeviceBlocks::memory_of(const Block& block) {
  return static_cast<const DeviceBlock&>(block).memory;
}

void DeviceBlocks::reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) {
  const int64_t capacity = block ? static_cast<DeviceBlock&>(*block).capacity : -1;
  if (bytes <= capacity) return;
  auto larger = std::make_unique<DeviceBlock>();
  larger->capacity = context_.room_for(bytes, capacity);
  larger->memory = context_.make_buffer("a stream's state", larger->capacity);
  if (kept > 0) {
    copy(*larger, 0, *block, 0, kept);
    wait();
  }
  block = std::move(larger);
}

void DeviceBlocks::copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) {
  check(api().clEnqueueCopyBuffer(queue_, handle_of(from), handle_of(to), from_offset, to_offset, bytes, 0,
                                  nullptr, nullptr),
        "copy a stream's state");
}

void DeviceBlocks::wait() { check(api().clFinish(queue_), "finish copying a stream's state"); }

void DeviceBlocks::write(Block& to, int64_t offset, std::span<const std::byte> bytes) {
  check(api().clEnqueueWriteBuffer(queue_, handle_of(to), CL_FALSE, offset, bytes.size(), bytes.data(), 0,
                                   nullptr, nullptr),
        "copy a stream's state to the device");
  // Even a blocking write is only sure to have taken the bytes, and the next run may be on another queue.
  wait();
}

void DeviceBlocks::read(const Block& from, std::span<std::byte> bytes) {
  check(api().clEnqueueReadBuffer(queue_, handle_of(from), CL_TRUE, 0, bytes.size(), bytes.data(), 0, nullptr,
                                  nullptr),
        "copy a stream's state from the device");
}

}  // namespace kiln::runtime::opencl
