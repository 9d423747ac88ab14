#include "support/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

namespace kiln {
namespace {

/// MADV_COLLAPSE. Headers before Linux 6.1 lack the name, and the runtime must build with them.
constexpr int kCollapse = 25;

std::byte* null_if_failed(void* start) {
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

}  // namespace

size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::byte* map_pages(size_t bytes) {
  return null_if_failed(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

std::byte* grow_pages(std::byte* start, size_t bytes, size_t new_bytes) {
  return null_if_failed(mremap(start, bytes, new_bytes, MREMAP_MAYMOVE));
}

void unmap_pages(void* start, size_t bytes) { munmap(start, bytes); }

void prefer_huge_pages(std::byte* start, size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

void collapse_into_huge_pages(std::byte* start, size_t bytes) { madvise(start, bytes, kCollapse); }

}  // namespace kiln
