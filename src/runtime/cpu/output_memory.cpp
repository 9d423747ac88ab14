#include "runtime/cpu/output_memory.h"

#include <atomic>

#include "support/memory.h"

namespace kiln::runtime {
namespace {

/// The heap hands a smaller block out again by itself.
constexpr size_t kLargeOutput = size_t{1} << 20;

struct Block {
  std::shared_ptr<std::byte> data;
  size_t bytes;
};

}  // namespace

class OutputMemory::Spare {
 public:
  Spare() = default;
  Spare(const Spare&) = delete;
  Spare& operator=(const Spare&) = delete;
  ~Spare() { exchange(nullptr); }

  std::unique_ptr<Block> exchange(std::unique_ptr<Block> block) {
    return std::unique_ptr<Block>(block_.exchange(block.release()));
  }

 private:
  std::atomic<Block*> block_ = nullptr;
};

OutputMemory::OutputMemory() : spare_(std::make_shared<Spare>()) {}

std::shared_ptr<std::byte> OutputMemory::take(size_t bytes) {
  if (bytes < kLargeOutput) return allocate_from_heap(bytes);
  std::unique_ptr<Block> block = spare_->exchange(nullptr);
  if (!block || block->bytes < bytes || block->bytes / 2 > bytes) {
    // An output that has grown, as a cache of keys does, will grow again.
    const size_t wanted = block && block->bytes < bytes ? bytes + bytes / 8 : bytes;
    block.reset();
    block = std::make_unique<Block>(allocate(wanted), wanted);
  }
  const auto give_back = [weak = std::weak_ptr(spare_)](Block* dropped) {
    std::unique_ptr<Block> owned(dropped);
    if (const auto spare = weak.lock()) spare->exchange(std::move(owned));
  };
  const std::shared_ptr<Block> lent(block.release(), give_back);
  return {lent, lent->data.get()};
}

}  // namespace kiln::runtime
