#include "driver/variants.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// The last sizes of the short and of the middling rows.
constexpr auto kRowLengths = std::to_array<int64_t>({32, 1023});

std::vector<Expr> dims_in(const std::vector<Axis>& axes) {
  return variables_of(element_count(extents_of(axes)));
}

/// Where the axes that only the first factor has may all be 1.
std::vector<Variant> by_row_count(const Stage& stage) {
  const Factors factors = factors_of(stage).value();
  const auto rows = filter(stage.axes, [&](const Axis& axis) {
    return uses(factors.first, axis.var) && !uses(factors.second, axis.var);
  });
  Variant one_row;
  for (const Expr& dim : dims_in(rows)) {
    one_row.condition = one_row.condition & (dim == 1);
    one_row.dims.emplace(dim, int_constant(DType::I64, 1));
  }
  const bool can_be = !one_row.dims.empty() && !can_prove(~one_row.condition) &&
                      is_int(simplify(substitute(element_count(extents_of(rows)), one_row.dims)), 1);
  if (!can_be || slides(stage, factors.first)) return {{}};
  return {one_row, {~one_row.condition}};
}

std::vector<Variant> by_row_length(const Stage& stage) {
  const std::vector<Expr> dims = dims_in(stage.reduce_axes);
  if (dims.size() != 1 || !can_prove_equal(element_count(extents_of(stage.reduce_axes)), dims[0])) {
    return {{}};
  }
  const Variable& length = dims[0]->variable();
  std::vector<Variant> variants;
  int64_t first = length.min;
  const auto add = [&](int64_t last) {
    variants.push_back({(dims[0] >= first) & (dims[0] <= last), {{dims[0], dim(length.name, first, last)}}});
    first = last + 1;
  };
  for (const int64_t last : kRowLengths) {
    if (first < last && last + 1 < length.max) add(last);
  }
  if (variants.empty()) return {{}};
  add(length.max);
  return variants;
}

}  // namespace

Function Variant::apply(std::string name, std::vector<Stage> stages, const std::vector<Buffer>& inputs,
                        const std::vector<Buffer>& outputs) const {
  if (dims.empty()) return to_function(std::move(name), stages, inputs, outputs);
  const auto resized = [&](const Buffer& buffer) {
    return edited(buffer,
                  [&](TensorNode& node) { node.shape = map(substitute(node.shape, dims), simplify); });
  };
  for (Stage& stage : stages) {
    for (auto* axes : {&stage.axes, &stage.reduce_axes}) {
      for (Axis& axis : *axes) axis.extent = simplify(substitute(axis.extent, dims));
    }
    stage.outputs = map(stage.outputs, resized);
    for (Expr& value : stage.values) {
      value = map_elements(substitute(value, dims),
                           [&](const Element& at) { return Element{resized(at.buffer), at.indices}; });
    }
    stage.values = Analyzer(stage.all_axes()).simplify(stage.values);
  }
  return to_function(std::move(name), stages, map(inputs, resized), map(outputs, resized));
}

Expr Variant::original_of(const Expr& dim) const {
  const auto found = std::ranges::find_if(dims, [&](const auto& entry) { return equal(entry.second, dim); });
  return found == dims.end() ? dim : found->first;
}

std::vector<Variant> variants_of(const Group& group, const TargetInfo& target) {
  for (const Stage& stage : group.stages) {
    if (pattern_of(stage) == Pattern::Contraction) return by_row_count(stage);
  }
  for (const Stage& stage : group.stages) {
    if (target.max_threads > 0 && pattern_of(stage) == Pattern::Reduction) return by_row_length(stage);
  }
  return {{}};
}

}  // namespace kiln
