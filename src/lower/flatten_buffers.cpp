// flatten-buffers gives every buffer, parameters included, one dimension: in a `float32[8, 4]`, `w[i, 2]`
// becomes `w[i * 4 + 2]`. Strides follow the buffer's `align` or `strides`. flatten-memory does the same, but
// leaves textures alone. Both need expand-intrinsics first.
#include "arith/simplify.h"
#include "ir/traverse.h"
#include "lower/passes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// Each dimension's stride, and before them the size of the whole.
std::vector<Expr> strides_of(const Buffer& buffer) {
  if (buffer->strides) {
    const Indices last = map(buffer.shape(), [](const Expr& extent) { return extent - 1; });
    return concatenated({simplify(position_of(buffer, last) + 1)}, buffer->strides->steps);
  }
  std::vector<Expr> strides(buffer.rank() + 1, int_constant(DType::I64, 1));
  for (size_t axis = buffer.rank(); axis-- > 0;) {
    Expr& stride = strides[axis + 1];
    for (const StrideAlignment& alignment : buffer->alignments) {
      if (alignment.axis == axis) stride = simplify(stride + (alignment.offset - stride) % alignment.factor);
    }
    strides[axis] = simplify(element_count({stride, buffer.shape()[axis]}));
  }
  return strides;
}

Function flatten(const Function& function, bool textures_too) {
  for (const Evaluate* statement : find_all<Evaluate>(function.body)) {
    if (statement->value->op == Op::Call) {
      fail("an intrinsic's tiles cannot be flattened; run expand-intrinsics first");
    }
  }
  BufferMap<std::pair<Buffer, std::vector<Expr>>> layouts;
  const auto layout_of = [&](const Buffer& buffer) -> const auto& {
    auto [entry, is_new] = layouts.try_emplace(buffer);
    auto& [flat, strides] = entry->second;
    if (is_new) {
      strides = strides_of(buffer);
      flat = edited(buffer, [&size = strides[0]](TensorNode& node) {
        node.shape = {size};
        node.alignments.clear();
        node.strides.reset();
      });
    }
    return entry->second;
  };
  const auto is_kept = [&](const Buffer& buffer) { return !textures_too && is_texture(buffer); };
  const auto flat = [&](const Buffer& buffer) { return is_kept(buffer) ? buffer : layout_of(buffer).first; };
  const Stmt body = map_elements(function.body, [&](const Element& element) {
    if (is_kept(element.buffer)) return element;
    const auto& [buffer, strides] = layout_of(element.buffer);
    if (element.buffer->strides) return Element{buffer, {position_of(element.buffer, element.indices)}};
    if (element.indices.size() == 1) return Element{buffer, element.indices};
    Expr address = int_constant(DType::I64, 0);
    for (size_t i = 0; i < element.indices.size(); ++i) {
      address = address + cast(DType::I64, element.indices[i]) * strides[i + 1];
    }
    return Element{buffer, {address}};
  });
  return {function.name, map(function.inputs, flat), map(function.outputs, flat),
          map_allocations(body, flat)};
}

}  // namespace

Function flatten_buffers(const Function& function) { return flatten(function, /*textures_too=*/true); }
Function flatten_memory(const Function& function) { return flatten(function, /*textures_too=*/false); }

}  // namespace kiln
