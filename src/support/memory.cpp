#include "support/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

[[noreturn]] void out_of_memory(size_t bytes) {
  fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes", bytes);
}

std::shared_ptr<std::byte> map_huge_pages(size_t bytes) {
  const size_t mapped = bytes + 2 * kHugePage;
  void* const base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) out_of_memory(bytes);
  void* start = base;
  size_t room = mapped;
  std::align(kHugePage, bytes, start, room);
  madvise(start, bytes, MADV_HUGEPAGE);  // Only advice: small pages are slower, not wrong.
  return {static_cast<std::byte*>(start), [=](std::byte*) { munmap(base, mapped); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
  return bytes >= kHugePage ? map_huge_pages(bytes) : allocate_from_heap(bytes);
}

std::shared_ptr<std::byte> allocate_from_heap(size_t bytes) {
  void* const block = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  if (block == nullptr) out_of_memory(bytes);
  return {static_cast<std::byte*>(block), [](std::byte* data) { std::free(data); }};
}

}  // namespace kiln
