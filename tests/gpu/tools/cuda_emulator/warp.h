#pragma once

#include <cstdint>
#include <span>

#include "abi.h"

namespace emu {

/// Does a warp's collective, given each lane's operands. Throws a Failure if they are not valid.
void perform(Collective collective, std::span<void* const> lanes, std::span<const char> shared);

// A chunk is the 16 bytes that an asynchronous copy or a matrix's row takes.

inline bool is_chunk_aligned(const void* address) { return reinterpret_cast<uintptr_t>(address) % 16 == 0; }

inline bool holds_chunk(std::span<const char> memory, const void* address) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(memory.data());
  return offset < memory.size() && offset + 16 <= memory.size();
}

}  // namespace emu
