#pragma once

#include <string>

namespace emu {

/// Rewrites a kernel so that it reports what it does, through the macros of probes.h:
///
///     tile[i] = x[j];    becomes    EMU_WRITE(tile[i]) = EMU_READ(x[j]);
///
/// It finds the two forms of access that Kiln prints: a subscript of a pointer or of a shared array, and
/// `*(vec<T, N>*)p`. The host compiler's own tracing would not do, since that splits, merges and copies
/// accesses as suits a CPU.
std::string instrument(const std::string& source);

}  // namespace emu
