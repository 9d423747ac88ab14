#pragma once

#include "ir/stmt.h"

namespace kiln {

// The loop passes. Each has a file of its own, which opens with what it does, and says if another must run
// first. Each keeps what any well-formed function computes, in any order of passes: where a proof fails, the
// code stays as it is. Only lower-blocks, form-dots and lower-math change rounding.

Function expand_intrinsics(const Function& function);
Function lower_blocks(const Function& function);
Function roll_buffers(const Function& function);
Function skip_unread(const Function& function);
Function skip_iterations(const Function& function);
Function simplify_statements(const Function& function);
Function eliminate_invariant_loops(const Function& function);
Function shrink_buffers(const Function& function);
Function double_buffers(const Function& function);
Function flatten_buffers(const Function& function);
Function flatten_memory(const Function& function);
Function reuse_buffers(const Function& function);
Function hoist_guards(const Function& function);
Function merge_guards(const Function& function);
Function sink_lanes(const Function& function);
Function fill_tiles(const Function& function);
Function name_digits(const Function& function);
Function split_borders(const Function& function);
Function clip_loops(const Function& function);
Function unroll_loops(const Function& function);
Function peel_vectors(const Function& function);
Function form_dots(const Function& function);
Function vectorize_loops(const Function& function);
Function compact_registers(const Function& function);
Function emulate_types(const Function& function);
Function lower_math(const Function& function);
Function narrow_indices(const Function& function);
Function narrow_vector_indices(const Function& function);
Function share_reads(const Function& function);
Function share_subexpressions(const Function& function);
Function hoist_invariants(const Function& function);

}  // namespace kiln
