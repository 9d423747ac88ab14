#include "runtime/cpu/blocks.h"

#include <algorithm>

#include "support/integer.h"
#include "support/memory.h"
#include "support/os/pages.h"

namespace kiln::runtime {
namespace {

/// A process may have only so many mappings, so smaller blocks come from the heap.
constexpr int64_t kLargeBlock = 64 << 10;
constexpr auto kPiece = static_cast<int64_t>(kHugePage);

class HostBlock final : public Block {
 public:
  HostBlock() = default;
  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;
  ~HostBlock() override {
    if (pages_ != nullptr) unmap_pages(pages_, capacity_);
  }

  std::byte* data() const { return pages_ != nullptr ? pages_ : small_.get(); }

  void reserve(int64_t bytes, int64_t kept) {
    if (bytes <= capacity_) return;
    if (bytes < kLargeBlock) return move_in_heap(std::min(2 * bytes, kLargeBlock), kept);
    const int64_t wanted = checked_mul(ceil_div(bytes, kPiece), kPiece);
    std::byte* const grown = pages_ == nullptr ? map_pages(wanted) : grow_pages(pages_, capacity_, wanted);
    if (grown == nullptr) out_of_memory(bytes);
    if (pages_ == nullptr) std::copy_n(small_.get(), kept, grown);
    // A huge page takes all its memory at once, so it is worth having only if most of it is in use.
    if (const int64_t unused = wanted - bytes; unused <= bytes / 2) prefer_huge_pages(grown, wanted);
    small_.reset();
    pages_ = grown;
    capacity_ = wanted;
  }

 private:
  void move_in_heap(int64_t capacity, int64_t kept) {
    std::shared_ptr<std::byte> larger = allocate_from_heap(capacity);
    std::copy_n(small_.get(), kept, larger.get());
    small_ = std::move(larger);
    capacity_ = capacity;
  }

  // At most one of these is set.
  std::shared_ptr<std::byte> small_;
  std::byte* pages_ = nullptr;
  int64_t capacity_ = -1;
};

}  // namespace

std::byte* HostBlocks::data_of(const Block& block) { return static_cast<const HostBlock&>(block).data(); }

void HostBlocks::reserve(std::unique_ptr<Block>& block, int64_t bytes, int64_t kept) {
  if (!block) block = std::make_unique<HostBlock>();
  static_cast<HostBlock&>(*block).reserve(bytes, kept);
}

void HostBlocks::copy(Block& to, int64_t to_offset, const Block& from, int64_t from_offset, int64_t bytes) {
  std::copy_n(data_of(from) + from_offset, bytes, data_of(to) + to_offset);
}

void HostBlocks::write(Block& to, int64_t offset, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, data_of(to) + offset);
}

void HostBlocks::read(const Block& from, std::span<std::byte> bytes) {
  std::copy_n(data_of(from), bytes.size(), bytes.data());
}

}  // namespace kiln::runtime
