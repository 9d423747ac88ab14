#include "support/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln {
namespace {

/// The heap keeps what is released, so a model's weights would stay reserved after they had been copied.
constexpr size_t kLargeBlock = size_t{256} << 10;

std::shared_ptr<std::byte> map_pages(size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t alignment = bytes >= kHugePage ? kHugePage : page;
  const size_t kept = (bytes + page - 1) / page * page;
  const size_t spare = alignment - page;
  void* const base = mmap(nullptr, kept + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) out_of_memory(bytes);

  // What aligning leaves over goes back, since it would count against a cap on the address space.
  const size_t before = -reinterpret_cast<uintptr_t>(base) % alignment;
  std::byte* const start = static_cast<std::byte*>(base) + before;
  if (before > 0) munmap(base, before);
  if (before < spare) munmap(start + kept, spare - before);
  if (bytes >= kHugePage)
    madvise(start, kept, MADV_HUGEPAGE);  // Only advice: small pages are slower, not wrong.
  return {start, [kept](std::byte* data) { munmap(data, kept); }};
}

}  // namespace

void out_of_memory(size_t bytes) { fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes", bytes); }

std::shared_ptr<std::byte> allocate(size_t bytes) {
  return bytes >= kLargeBlock ? map_pages(bytes) : allocate_from_heap(bytes);
}

std::shared_ptr<std::byte> allocate_from_heap(size_t bytes) {
  void* const block = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  if (block == nullptr) out_of_memory(bytes);
  return {static_cast<std::byte*>(block), [](std::byte* data) { std::free(data); }};
}

}  // namespace kiln
