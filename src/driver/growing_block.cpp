#include "driver/growing_block.h"

#include <linux/mman.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/memory.h"

namespace kiln {

GrowingBlock::~GrowingBlock() {
  if (data_ != nullptr) munmap(data_, reserved_);
}

void GrowingBlock::put(size_t offset, std::span<const std::byte> part) {
  KILN_ASSERT(offset + part.size() <= size_);
  reserve(offset + part.size());
  std::ranges::copy(part, data_ + offset);
}

Array GrowingBlock::finish() && {
  if (size_ == 0) return {DType::U8, {0}};
  reserve(size_);
  // Before Linux 6.7, a block that moves as it grows may lose its huge pages. This is only advice.
  madvise(data_, reserved_, MADV_COLLAPSE);
  std::byte* const data = std::exchange(data_, nullptr);
  std::shared_ptr<void> owner(data, [length = reserved_](void* start) { munmap(start, length); });
  return Array::view(DType::U8, {static_cast<int64_t>(size_)}, data, std::move(owner));
}

/// `mremap` moves pages without copying them, and never holds the old range and the new one at once.
void GrowingBlock::reserve(size_t bytes) {
  if (bytes <= reserved_) return;
  const size_t step = std::min(size_, kHugePage);
  const size_t wanted = (bytes + step - 1) / step * step;
  void* const grown = data_ == nullptr
                          ? mmap(nullptr, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                          : mremap(data_, reserved_, wanted, MREMAP_MAYMOVE);
  if (grown == MAP_FAILED) out_of_memory(size_);
  madvise(grown, wanted, MADV_HUGEPAGE);
  data_ = static_cast<std::byte*>(grown);
  reserved_ = wanted;
}

}  // namespace kiln
