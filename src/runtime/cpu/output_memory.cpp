#include "runtime/cpu/output_memory.h"

#include <atomic>

#include "support/memory.h"

namespace kiln::runtime {
namespace {

/// The heap hands a smaller block out again by itself.
constexpr size_t kLargeOutput = size_t{1} << 20;

struct Allocation {
  std::shared_ptr<std::byte> data;
  size_t bytes;
};

}  // namespace

/// Holds the one allocation that the caller dropped last. Any thread may exchange it.
class OutputMemory::Idle {
 public:
  Idle() = default;
  Idle(const Idle&) = delete;
  Idle& operator=(const Idle&) = delete;
  ~Idle() { exchange(nullptr); }

  std::unique_ptr<Allocation> exchange(std::unique_ptr<Allocation> block) {
    return std::unique_ptr<Allocation>(block_.exchange(block.release()));
  }

 private:
  std::atomic<Allocation*> block_ = nullptr;
};

OutputMemory::OutputMemory() : idle_(std::make_shared<Idle>()) {}

std::shared_ptr<std::byte> OutputMemory::take(size_t bytes) {
  if (bytes < kLargeOutput) return allocate_from_heap(bytes);
  std::unique_ptr<Allocation> block = idle_->exchange(nullptr);
  // The idle block is replaced if it is too small, or more than twice as large as needed.
  if (!block || block->bytes < bytes || block->bytes / 2 > bytes) {
    // An output that has grown, as a cache of keys does, will grow again.
    const size_t wanted = block && block->bytes < bytes ? bytes + bytes / 8 : bytes;
    block.reset();
    block = std::make_unique<Allocation>(allocate(wanted), wanted);
  }
  const auto give_back = [weak = std::weak_ptr(idle_)](Allocation* dropped) {
    std::unique_ptr<Allocation> owned(dropped);
    if (const auto idle = weak.lock()) idle->exchange(std::move(owned));
  };
  const std::shared_ptr<Allocation> lent(block.release(), give_back);
  return {lent, lent->data.get()};
}

}  // namespace kiln::runtime
