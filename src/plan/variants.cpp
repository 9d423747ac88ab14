// No one schedule suits every size, so a group with open sizes may become several kernels, among which a run
// branches. A matmul gets one for a single row, as in a decoder's step, perhaps one for a few rows, and one
// for the rest. On a GPU, a softmax or a norm gets one for short, middling and long rows. Only the ranges
// that a dimension's bounds allow are compiled.

#include "plan/variants.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int64_t kFewRows = 24;
/// What the kernel for more than a few rows is costed at, if nothing suggests a count.
constexpr int64_t kManyRows = 240;
/// The last sizes of the short and of the middling rows.
constexpr auto kRowLengths = std::to_array<int64_t>({32, 1023});

std::vector<Expr> dims_in(const std::vector<Axis>& axes) {
  return variables_of(element_count(extents_of(axes)));
}

/// The group where `dimension` lies from `first` to `last`, and the `others` are 1.
Variant narrowed(PlainGroup plain, const Expr& dimension, int64_t first, int64_t last, int64_t usual,
                 std::span<const Expr> others = {}) {
  Expr condition = first == last ? dimension == first : (dimension >= first) & (dimension <= last);
  const Expr value =
      first == last ? int_constant(DType::I64, first) : estimated_dim(name_of(dimension), first, last, usual);
  Substitution sizes = {{dimension, value}};
  for (const Expr& other : others) {
    condition = condition & (other == 1);
    sizes.emplace(other, int_constant(DType::I64, 1));
  }
  if (is_dim(value)) plain.values.emplace(value, plain.original_of(dimension));
  plain.group.map_sizes([&](const Expr& size) { return substitute(size, sizes); });
  for (Stage& stage : plain.group.stages) stage.simplify();
  return {simplify(plain.original_of(condition)), std::move(plain)};
}

/// The places of a picture or of a recording are seldom few, and come in many layers of different shapes.
bool counts_places(const Expr& rows) {
  constexpr int64_t kMostTokens = 1024;
  bool is_strided = false;
  walk(rows, [&](const Expr& node) { is_strided |= node->op == Op::FloorDiv; });
  return is_strided || typical(rows) > kMostTokens;
}

bool slides_along_rows(const Contraction& product) {
  return std::ranges::any_of(product.left.load->operands, [&](const Expr& index) {
    return uses_any(index, vars_of(product.rows())) && uses_any(index, vars_of(product.window));
  });
}

/// There may be one row, a few, or any number.
std::vector<Variant> by_row_count(const PlainGroup& plain, const Contraction& product,
                                  const TargetInfo& target) {
  const Expr rows = element_count(extents_of(product.rows()));
  const std::vector<Expr> dims = variables_of(rows);
  // With as many keys as queries, few rows are little work.
  const bool is_square = uses_any(element_count(extents_of(product.columns())), dims) &&
                         can_prove_equal(product.rows().back().extent, product.columns().back().extent);
  if (dims.empty() || is_square || slides_along_rows(product) || counts_places(plain.original_of(rows))) {
    return {{true, plain}};
  }

  // Where the axes could not be joined, the outer ones are a batch, and the first two kernels are for one
  // item.
  const Expr& count = dims.back();
  const auto batch = std::span(dims).first(dims.size() - 1);
  const Substitution one_item = pair_up({batch.begin(), batch.end()}, Shape(batch.size(), 1));
  if (!can_prove_equal(substitute(rows, one_item), count)) return {{true, plain}};

  const Variable& range = count->variable();
  std::vector<Variant> variants = {narrowed(plain, count, 1, 1, 1, batch)};
  // On a CPU, a few rows change only whether a panel is worth copying or decoding first.
  const bool is_attention = std::ranges::count_if(plain.group.stages, is_anchor) > 1;
  const bool is_read_in_place =
      is_attention || (product.right.panel_width() && equal(product.right.value, product.right.load));
  if (range.min < kFewRows && range.max > 2 * kFewRows && (target.is_gpu || !is_read_in_place)) {
    variants.push_back(narrowed(plain, count, 2, kFewRows, kFewRows, batch));
  }
  std::erase_if(variants, [](const Variant& variant) { return is_false(variant.condition); });
  Variant general =
      narrowed(plain, count, range.min, range.max, typical(count) > kFewRows ? typical(count) : kManyRows);
  general.condition = true;
  for (const Variant& variant : variants) general.condition = general.condition & ~variant.condition;
  return concatenated(variants, {general});
}

std::vector<Variant> by_row_length(const PlainGroup& plain, const Stage& stage) {
  const std::vector<Expr> dims = dims_in(stage.reduce_axes());
  if (dims.size() != 1 || !can_prove_equal(element_count(extents_of(stage.reduce_axes())), dims[0])) {
    return {{true, plain}};
  }
  const Variable& length = dims[0]->variable();
  std::vector<Variant> variants;
  int64_t first = length.min;
  const auto add = [&](int64_t last) {
    variants.push_back(narrowed(plain, dims[0], first, last, typical(dims[0])));
    first = last + 1;
  };
  for (const int64_t last : kRowLengths) {
    if (first < last && last + 1 < length.max) add(last);
  }
  if (variants.empty()) return {{true, plain}};
  add(length.max);
  return variants;
}

}  // namespace

std::vector<Variant> variants_of(const PlainGroup& plain, const TargetInfo& target) {
  const Group& group = plain.group;
  if (std::ranges::all_of(group.results, &is_empty)) return {};
  for (const Stage& stage : group.stages) {
    if (pattern_of(stage) == Pattern::Contraction)
      return by_row_count(plain, match_contraction(stage).value(), target);
  }
  for (const Stage& stage : group.stages) {
    if (target.is_gpu && pattern_of(stage) == Pattern::Reduction) return by_row_length(plain, stage);
  }
  return {{true, plain}};
}

}  // namespace kiln
