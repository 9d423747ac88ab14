#pragma once

#include <span>
#include <vector>

#include "kiln/model.h"
#include "runtime/held_state.h"
#include "runtime/program.h"

namespace kiln::runtime {

/// A port's extents. If the run decides its rank, only as many as `sizes` say that it has.
std::span<const SizeId> extents_in_use(const Port& port, std::span<const int64_t> sizes);

/// `Model::output_shapes`.
std::vector<PartialShape> infer_output_shapes(const Program& program, const Feeds& feeds,
                                              std::span<const HeldState> state);

/// Kernels are compiled on the promise that nothing overlaps what they write.
void check_buffers(const Program& program, std::span<const Array* const> inputs, OutputBuffers buffers);

/// Where to copy an output from a device: `buffer`, or new memory if that is null.
Array host_output(DType dtype, std::vector<int64_t> shape, std::byte* buffer);

/// Copies each output that fits its buffer, and is not in it already.
void move_into_buffers(std::span<Array> outputs, OutputBuffers buffers);

}  // namespace kiln::runtime
