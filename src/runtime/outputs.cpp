#include "runtime/outputs.h"

#include <algorithm>

#include "runtime/inputs.h"
#include "runtime/size_solver.h"
#include "runtime/sizes.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime {
namespace {

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const auto start = [](auto bytes) { return reinterpret_cast<uintptr_t>(bytes.data()); };
  return std::max(start(a), start(b)) < std::min(start(a) + a.size(), start(b) + b.size());
}

}  // namespace

std::span<const SizeId> extents_in_use(const Port& port, std::span<const int64_t> sizes) {
  if (!port.rank) return port.shape;
  return std::span(port.shape).first(std::clamp<int64_t>(sizes[*port.rank], 0, std::ssize(port.shape)));
}

std::vector<PartialShape> infer_output_shapes(const Program& program, const Feeds& feeds,
                                              std::span<const HeldState> state) {
  std::vector<const Array*> inputs(program.inputs.size());
  match_feeds(program, feeds, inputs);
  const std::vector<int64_t> sizes = SizeSolver(program).solve(inputs, state).sizes;
  for (const Instruction& check : std::span(program.instructions).first(count_opening_checks(program))) {
    enforce(std::get<Check>(check), sizes);
  }

  const std::vector<bool> late = sizes_depending_on(program, dims_set_by_instructions(program));
  return map(program.outputs, [&](const Port& output) {
    if (output.rank && late[*output.rank]) return PartialShape(output.shape.size());
    return map(extents_in_use(output, sizes), [&](SizeId extent) -> std::optional<int64_t> {
      if (late[extent]) return std::nullopt;
      if (sizes[extent] < 0) {
        fail("the inputs are too small: output '{}' would have the extent {}", output.name, sizes[extent]);
      }
      return sizes[extent];
    });
  });
}

void check_buffers(const Program& program, std::span<const Array* const> inputs, OutputBuffers buffers) {
  if (!buffers.empty() && buffers.size() != program.outputs.size()) {
    fail("{} buffers were given for {} outputs", buffers.size(), program.outputs.size());
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].empty()) continue;
    const std::string& name = program.outputs[i].name;
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (!overlap(buffers[i], bytes_of(*inputs[j]))) continue;
      fail("the buffer of output '{}' overlaps input '{}'", name, program.inputs[j].name);
    }
    for (size_t j = 0; j < i; ++j) {
      if (!overlap(buffers[i], buffers[j])) continue;
      fail("the buffer of output '{}' overlaps that of output '{}'", name, program.outputs[j].name);
    }
  }
}

Array host_output(DType dtype, std::vector<int64_t> shape, std::byte* buffer) {
  return buffer != nullptr ? Array::view(dtype, std::move(shape), buffer) : Array(dtype, std::move(shape));
}

void move_into_buffers(std::span<Array> outputs, OutputBuffers buffers) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    Array& output = outputs[i];
    std::byte* const start = buffers[i].data();
    if (buffers[i].empty() || output.data() == start || output.byte_size() > buffers[i].size()) continue;
    if (output.cuda_device()) {
      fail("the buffer for an output of a run on CUDA arrays must be aligned to its elements");
    }
    std::ranges::copy(bytes_of(output), start);
    output = Array::view(output.dtype(), output.shape(), start);
  }
}

}  // namespace kiln::runtime
