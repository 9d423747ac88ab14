#include "support/memory.h"

#include <cstdlib>

#include "support/error.h"
#include "support/error_kinds.h"
#include "support/os/pages.h"

namespace kiln {
namespace {

/// A block this large gets pages of its own. The heap keeps what is released, so weights there would stay
/// reserved after they had been copied.
constexpr size_t kLargeBlock = size_t{256} << 10;

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  const size_t page = page_size();
  const size_t alignment = bytes >= kHugePage ? kHugePage : page;
  const size_t kept = (bytes + page - 1) / page * page;
  const size_t spare = alignment - page;
  std::byte* const base = map_pages(kept + spare);
  if (base == nullptr) out_of_memory(bytes);

  // What aligning leaves over goes back, since it would count against a cap on the address space.
  const size_t before = -reinterpret_cast<uintptr_t>(base) % alignment;
  std::byte* const start = base + before;
  if (before > 0) unmap_pages(base, before);
  if (before < spare) unmap_pages(start + kept, spare - before);
  if (bytes >= kHugePage) prefer_huge_pages(start, kept);
  return {start, [kept](std::byte* data) { unmap_pages(data, kept); }};
}

}  // namespace

void out_of_memory(size_t bytes) { fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes", bytes); }

std::shared_ptr<std::byte> allocate(size_t bytes) {
  return bytes >= kLargeBlock ? allocate_pages(bytes) : allocate_from_heap(bytes);
}

std::shared_ptr<std::byte> allocate_from_heap(size_t bytes) {
  void* const block = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  if (block == nullptr) out_of_memory(bytes);
  return {static_cast<std::byte*>(block), [](std::byte* data) { std::free(data); }};
}

}  // namespace kiln
