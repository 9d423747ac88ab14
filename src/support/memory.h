#pragma once

#include <cstddef>
#include <memory>

namespace kiln {

/// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

inline constexpr size_t kHugePage = size_t{2} << 20;

[[noreturn]] void out_of_memory(size_t bytes);

/// Aligned memory that is not initialised. Large blocks ask for huge pages, and go back to the
/// system as soon as they are released.
std::shared_ptr<std::byte> allocate(size_t bytes);

/// The same, but always from the heap, which hands a released block out again without new page faults.
std::shared_ptr<std::byte> allocate_from_heap(size_t bytes);

}  // namespace kiln
