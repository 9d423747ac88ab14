#include "driver/variants.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "targets/traits.h"

namespace kiln {
namespace {

constexpr int64_t kFewRows = 24;
/// The last sizes of the short and of the middling rows.
constexpr auto kRowLengths = std::to_array<int64_t>({32, 1023});

std::vector<Expr> dims_in(const std::vector<Axis>& axes) {
  return variables_of(element_count(extents_of(axes)));
}

/// The rows are the axes that only the first factor has. There may be one, a few, or any number.
std::vector<Variant> by_row_count(const Stage& stage) {
  const Factors factors = factors_of(stage).value();
  const auto rows = filter(stage.axes, [&](const Axis& axis) {
    return uses(factors.first, axis.var) && !uses(factors.second, axis.var);
  });
  const std::vector<Expr> dims = dims_in(rows);
  if (dims.empty() || slides(stage, factors.first)) return {{}};

  std::vector<Variant> variants;
  Expr otherwise = true;
  // The other dimensions, such as a batch, are 1.
  const auto add = [&](const Expr& count, const Expr& condition) {
    Variant variant{condition, {{dims.back(), count}}};
    for (const Expr& other : std::span(dims).first(dims.size() - 1)) {
      variant.condition = variant.condition & (other == 1);
      variant.dims.emplace(other, int_constant(DType::I64, 1));
    }
    const Expr all_rows = substitute(element_count(extents_of(rows)), variant.dims);
    if (can_prove(~variant.condition) || !can_prove_equal(all_rows, count)) return;
    otherwise = otherwise & ~variant.condition;
    variants.push_back(std::move(variant));
  };
  const Variable& last = dims.back()->variable();
  add(int_constant(DType::I64, 1), dims.back() == 1);
  if (last.min < kFewRows && last.max > 2 * kFewRows) {
    add(dim(last.name, 2, kFewRows), (dims.back() >= 2) & (dims.back() <= kFewRows));
  }
  return concatenated(variants, {{otherwise}});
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
  const auto is_empty = [](const Buffer& output) { return is_int(element_count(output.shape()), 0); };
  if (std::ranges::all_of(group.outputs(), is_empty)) return {};
  for (const Stage& stage : group.stages) {
    if (pattern_of(stage) == Pattern::Contraction) return by_row_count(stage);
  }
  for (const Stage& stage : group.stages) {
    if (is_gpu(target) && pattern_of(stage) == Pattern::Reduction) return by_row_length(stage);
  }
  return {{}};
}

}  // namespace kiln
