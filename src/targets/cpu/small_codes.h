// x86's pmaddubsw saturates, but is exact if one factor has only four bits. The code generator must be able
// to see that it has, even once the codes have been unpacked into a buffer.
#pragma once

#include "ir/stmt.h"

namespace kiln::cpu {

inline constexpr int kSmallCodes = 16;

/// Whether the value is an integer that is plainly below `kSmallCodes`, as `x & 15` is.
bool is_small_code(const Expr& value);

/// The buffers of a lowered function that only ever hold such bytes.
BufferSet find_small_codes(const Function& function);

}  // namespace kiln::cpu
