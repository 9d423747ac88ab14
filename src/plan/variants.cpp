#include "plan/variants.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int64_t kFewRows = 24;
/// The last sizes of the short and of the middling rows.
constexpr auto kRowLengths = std::to_array<int64_t>({32, 1023});

std::vector<Expr> dims_in(const std::vector<Axis>& axes) {
  return variables_of(element_count(extents_of(axes)));
}

/// There may be one row, a few, or any number.
std::vector<Variant> by_row_count(const Contraction& product) {
  const std::vector<Axis>& rows = product.rows();
  const std::vector<Expr> dims = dims_in(rows);
  if (dims.empty() || !product.window.empty()) return {{}};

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
  const std::vector<Expr> dims = dims_in(stage.reduce_axes());
  if (dims.size() != 1 || !can_prove_equal(element_count(extents_of(stage.reduce_axes())), dims[0])) {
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
  const auto narrowed = [&](const Expr& size) { return simplify(substitute(size, dims)); };
  const auto resized = [&](const Buffer& buffer) {
    return edited(buffer, [&](TensorNode& node) {
      node.shape = map(node.shape, narrowed);
      if (node.strides) node.strides = {narrowed(node.strides->offset), map(node.strides->steps, narrowed)};
    });
  };
  for (Stage& stage : stages) {
    stage.for_each_axis([&](Axis& axis) { axis.extent = narrowed(axis.extent); });
    stage.map_exprs([&](const Expr& value) { return substitute(value, dims); });
    stage.map_buffers(resized);
    stage.simplify();
  }
  return to_function(std::move(name), stages, map(inputs, resized), map(outputs, resized));
}

Expr Variant::original_of(const Expr& dim) const {
  const auto found = std::ranges::find_if(dims, [&](const auto& entry) { return equal(entry.second, dim); });
  return found == dims.end() ? dim : found->first;
}

std::vector<Variant> variants_of(const Group& group, const TargetInfo& target) {
  if (std::ranges::all_of(group.results, &is_empty)) return {};
  for (const Stage& stage : group.stages) {
    if (pattern_of(stage) == Pattern::Contraction) return by_row_count(match_contraction(stage).value());
  }
  for (const Stage& stage : group.stages) {
    if (target.is_gpu && pattern_of(stage) == Pattern::Reduction) return by_row_length(stage);
  }
  return {{}};
}

}  // namespace kiln
