// Takes a product in integers where the weights have a scale for each block of steps. Each block of a row of
// activations is rounded to int8, so that its largest magnitude, s, becomes 127. With X those codes, and W
// the weights' codes, whose zero point is w0 and whose scale is ws:
//
//   y = sum over blocks of (float32(sum(X * W)) * s - w0 * (s * sum(X))) * ws / 127
//
// One stage takes the integer sums of each block, and a second scales and adds them.
#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "graph/narrow_products/dot_form.h"
#include "graph/narrow_products/levels.h"
#include "graph/narrow_products/passes.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr double kLargestCode = 127;
/// The sum of a longer block might not fit int32.
constexpr int64_t kLongestBlock = 1 << 16;
/// Whole groups for every instruction, and whole bytes of every code.
constexpr int64_t kShortestBlock = 16;

Expr real(const Expr& value) { return cast(DType::F32, value); }

/// A value that widens small numbers, with only those stored.
Expr stored_narrow(StageList& stages, const std::string& name, const Expr& value,
                   const std::vector<Axis>& axes) {
  if (!value->reads_memory) return real(value);
  if (value->op == Op::Add && is_const(value->operands[1])) {
    return stored_narrow(stages, name, value->operands[0], axes) + real(value->operands[1]);
  }
  const Expr& narrow = value->op == Op::Cast ? value->operands[0] : value;
  return real(stages.table(name, narrow, axes_used(narrow, axes)));
}

/// A row's blocks as int8, and what the sums of their products need to become floats.
struct RoundedRows {
  Expr codes;
  Expr scale;
  Expr scaled_sum;

  RoundedRows(StageList& stages, const Expr& x, const std::vector<Axis>& blocks, const Axis& step,
              DType dtype) {
    // Magnitudes are ordered as their bits are, with NaN above all.
    scale =
        bitcast(DType::F32, stages.reduce("largest", Op::Max, bitcast(DType::I32, abs(x)), blocks, {step}));
    // A tiny block is scaled up first, together with its maximum, whose inverse would overflow.
    const Expr lift = select(scale < 0x1p-64, 0x1p64, 1.0);
    const Expr level = round(x * lift * select(scale == 0.0, 0.0, kLargestCode / (scale * lift)));
    codes = stages.table("rounded", cast(dtype, cast(DType::I8, level)), concatenated(blocks, {step}));
    const Expr sum = stages.reduce("block_sums", Op::Add, cast(DType::I32, codes), blocks, {step});
    scaled_sum = real(sum) * scale;
  }
};

std::optional<Stage> in_blocks(const Contraction& product, StageList& stages,
                               std::span<const DotInstruction> dots) {
  const Stage& stage = product.stage;
  const int64_t depth = element_count(extents_of(stage.reduce_axes())).as_int().value_or(0);
  const int64_t length = std::min(*stage.output()->rounding_block, round_up(depth, kShortestBlock));
  std::optional<Levels> weights = match_levels(product.right.value, stages);
  if (!weights || depth == 0 || length > kLongestBlock || product.columns().size() != 1 ||
      std::ranges::any_of(product.batch, is_real) ||
      !equal(product.columns().back().var, stage.axes.back().var)) {
    return std::nullopt;
  }
  const auto suitable = std::ranges::find_if(dots, [&](const DotInstruction& row) {
    return is_signed(row.left) && row.largest_right == 0 &&
           traits(row.right).bits >= traits(weights->type).bits;
  });
  KILN_ASSERT(suitable != dots.end());
  const DotInstruction& dot = *suitable;
  weights = weights->within(dot.right);

  const Axis block{make_var("block"), int_constant(DType::I64, ceil_div(depth, length))};
  const Axis step{make_var("k"), int_constant(DType::I64, length)};
  const Expr position = block.var * length + step.var;
  const Substitution there =
      pair_up(vars_of(stage.reduce_axes()), delinearize(position, extents_of(stage.reduce_axes())));
  std::vector<Axis> axes = stage.axes;
  axes.insert(axes.end() - 1, block);
  Analyzer analyzer(concatenated(axes, {step}));
  const auto in_block = [&](const Expr& value) { return analyzer.simplify(substitute(value, there)); };
  const auto padded = [&](const Expr& value) {
    return analyzer.simplify(if_then_else(position < depth, in_block(value), int_constant(value.dtype(), 0)));
  };
  const Expr zero = in_block(weights->zero);
  const Expr scale = in_block(weights->scale);
  if (uses({zero, scale}, step.var) || !is_true(weights->inside)) return std::nullopt;

  // With its rows as one axis, a tile of the integer sums is a box, wherever a batch ends.
  const std::vector<Axis> leading(stage.axes.begin(), stage.axes.end() - 1);
  const Axis row{make_var("row"), simplify(element_count(extents_of(leading)))};
  const Substitution in_row = pair_up(vars_of(leading), delinearize(row.var, extents_of(leading)));
  const std::vector<Axis> blocks = {row, block};
  const RoundedRows rows(stages, substitute(padded(product.left.value), in_row), blocks, step, dot.left);
  const Expr codes = padded(cast(weights->type, weights->code));
  Contraction part = product;
  part.stage.axes = {row, block, stage.axes.back()};
  part.stage.reduction().axes = {step};
  const Expr sums = real(multiply_in_groups(stages, part, rows.codes, codes, Grouping(step, dot, false)));

  const Expr centred =
      is_const(zero)
          ? fma(sums, rows.scale, stages.table("block_offsets", rows.scaled_sum * -real(zero), blocks))
          : fma(stored_narrow(stages, "zeros", zero, axes),
                stages.table("block_offsets", -rows.scaled_sum, blocks), sums * rows.scale);
  const Expr term = substitute(centred, {{row.var, linearize(vars_of(leading), extents_of(leading))}}) *
                    stored_narrow(stages, "scales", scale, axes);
  Stage result = stage;
  result.body = Stage::Map{stages.reduce(stage.output().name(), Op::Add, term, stage.axes, {block}) *
                           (1 / kLargestCode)};
  return result;
}

}  // namespace

void multiply_in_blocks(Graph& graph, std::span<const DotInstruction> dots) {
  const auto may_round = [](const Stage& stage) {
    return stage.is_reduction() && stage.output()->rounding_block;
  };
  if (dots.empty() || std::ranges::none_of(graph.stages, may_round)) return;
  StageList stages(graph);
  stages.rewrite_each([&](Stage& stage) {
    const auto product = may_round(stage) ? match_with_weights(stage, stages.foldable()) : std::nullopt;
    if (product) stage = in_blocks(*product, stages, dots).value_or(stage);
  });
}

}  // namespace kiln
