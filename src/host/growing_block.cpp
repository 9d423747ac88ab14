#include "host/growing_block.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/memory.h"
#include "support/os/pages.h"

namespace kiln {

GrowingBlock::~GrowingBlock() {
  if (data_ != nullptr) unmap_pages(data_, reserved_);
}

void GrowingBlock::put(size_t offset, std::span<const std::byte> part) {
  KILN_ASSERT(offset + part.size() <= size_);
  reserve(offset + part.size());
  std::ranges::copy(part, data_ + offset);
}

Array GrowingBlock::finish() && {
  if (size_ == 0) return {DType::U8, {0}};
  reserve(size_);
  // Before Linux 6.7, a block that moves as it grows may lose its huge pages.
  collapse_into_huge_pages(data_, reserved_);
  std::byte* const data = std::exchange(data_, nullptr);
  std::shared_ptr<void> owner(data, [length = reserved_](void* start) { unmap_pages(start, length); });
  return Array::view(DType::U8, {static_cast<int64_t>(size_)}, data, std::move(owner));
}

void GrowingBlock::reserve(size_t bytes) {
  if (bytes <= reserved_) return;
  const size_t step = std::min(size_, kHugePage);
  const size_t wanted = (bytes + step - 1) / step * step;
  std::byte* const grown = data_ == nullptr ? map_pages(wanted) : grow_pages(data_, reserved_, wanted);
  if (grown == nullptr) out_of_memory(size_);
  prefer_huge_pages(grown, wanted);
  data_ = grown;
  reserved_ = wanted;
}

}  // namespace kiln
