// compact-registers renumbers the elements of a flat local buffer whose indices are all constants. A GPU
// thread's share of a tile may be strided, so that the box around it is mostly holes: a `float32[64]` of
// which only `t[0]` and `t[32]` are used becomes a `float32[2]`.
#include "ir/traverse.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// The first element of a constant, dense access.
std::optional<int64_t> first_of(const Expr& index) {
  if (index->op != Op::Ramp) return index.as_int();
  return is_int(index->operands[1], 1) ? index->operands[0].as_int() : std::nullopt;
}

}  // namespace

Function compact_registers(const Function& function) {
  BufferMap<std::set<int64_t>> used;
  for (const Alloc* alloc : find_all<Alloc>(function.body)) {
    if (alloc->buffer->scope == Scope::Local && alloc->buffer.rank() == 1) used[alloc->buffer];
  }
  for (const Evaluate* statement : find_all<Evaluate>(function.body)) {
    for (const Expr& tile : loads_of(statement->value)) used.erase(tile->buffer());
  }
  for (const Reduce* step : find_all<Reduce>(function.body)) {
    for (const Buffer& buffer : step->buffers) used.erase(buffer);
  }
  map_elements(function.body, [&](const Element& element) {
    if (!used.contains(element.buffer)) return element;
    const Expr& index = element.indices[0];
    if (const auto first = first_of(index)) {
      for (int lane = 0; lane < index->type.lanes; ++lane) used.at(element.buffer).insert(*first + lane);
    } else {
      used.erase(element.buffer);
    }
    return element;
  });

  const auto compact = [&](const Buffer& buffer) {
    if (!used.contains(buffer)) return buffer;
    return edited(buffer, [&](TensorNode& node) {
      node.shape = {int_constant(DType::I64, std::ssize(used.at(buffer)))};
    });
  };
  const Stmt body = map_elements(function.body, [&](const Element& element) {
    if (!used.contains(element.buffer)) return element;
    const std::set<int64_t>& positions = used.at(element.buffer);
    const Expr& index = element.indices[0];
    const Expr rank =
        int_constant(DType::I64, std::distance(positions.begin(), positions.find(*first_of(index))));
    return Element{compact(element.buffer), {ramp(rank, 1, index->type.lanes)}};
  });
  return function.with_body(map_allocations(body, compact));
}

}  // namespace kiln
