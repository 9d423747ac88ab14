// Memory that comes straight from the system, and not from the heap.
#pragma once

#include <cstddef>

namespace kiln {

size_t page_size();

/// New pages of zeros. Null if there is no room.
std::byte* map_pages(size_t bytes);

/// Lengthens a mapping with zeros. Its pages may move, but are not copied, and the old range and the new one
/// are never held at once. Null if there is no room, and the mapping then stays as it was.
std::byte* grow_pages(std::byte* start, size_t bytes, size_t new_bytes);

/// Gives back a mapping, or whole pages of one.
void unmap_pages(void* start, size_t bytes);

// These two are only advice: small pages are slower, not wrong.

/// For the pages that have yet to be touched.
void prefer_huge_pages(std::byte* start, size_t bytes);

/// For those that are in use already.
void collapse_into_huge_pages(std::byte* start, size_t bytes);

}  // namespace kiln
