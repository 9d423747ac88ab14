// Attention by blocks of keys on a CPU. Each block has a softmax of its own, and the blocks are then weighed
// against one another. That is an online softmax with its corrections put off to the end, so it needs only
// ordinary stages:
//
//   peak[row, block]    = the greatest of the block's logits
//   part[row, block, c] = sum over the block of exp(logit - peak) / room * v[key, c]
//   mixed[row, c]       = sum over the blocks of (exp(peak - shift) * room, normalised) * part
//
// `room` is a power of two, and no less than a block's length. So no sum exceeds the largest value, and none
// overflows.
//
// All blocks have one length, so the last one overlaps its neighbour or repeats a key. Such a key has a
// portion of its weight in each place, because a weight of zero would make NaN of an infinite value.
#include "graph/attention/blocked_softmax.h"

#include <bit>
#include <limits>

#include "arith/period.h"
#include "arith/simplify.h"
#include "compute/contraction.h"
#include "ir/reducer.h"
#include "support/containers.h"

namespace kiln {

HeadGroups group_heads(const SoftmaxProduct& attention) {
  HeadGroups groups{
      filter(attention.axes, [&](const Axis& axis) { return !equal(axis.var, attention.columns.var); })};
  for (Axis& axis : groups.heads | std::views::reverse) {
    const int64_t period = period_along(attention.key + attention.value, axis.var);
    const int64_t members = period == 0 ? axis.extent.as_int().value_or(1) : period;
    const auto count = members > 1 ? exact_quotient(axis.extent, members) : std::nullopt;
    if (!count) continue;
    const Axis group = {make_var("group"), *count};
    groups.member.extent = int_constant(DType::I64, members);
    groups.own = {{axis.var, group.var * members + groups.member.var}};
    groups.original = {{group.var, axis.var / members}, {groups.member.var, axis.var % members}};
    axis = group;
    break;
  }
  return groups;
}

Expr finite(const Expr& peak) { return max(peak, std::numeric_limits<float>::lowest()); }

Expr bias_in(const Expr& logit, const Expr& score) {
  if (!uses(logit, score)) return logit;
  const std::vector<Expr>& parts = logit->operands;
  if (logit->op == Op::Add && uses(parts[0], score) != uses(parts[1], score)) {
    return bias_in(parts[0], score) + bias_in(parts[1], score);
  }
  if (logit->op == Op::Select && !uses(parts[0], score)) {
    return select(parts[0], bias_in(parts[1], score), bias_in(parts[2], score));
  }
  return constant(DType::F32, 0);
}

Expr BlockedSoftmax::add(const std::string& name, const Expr& value, const std::vector<Axis>& axes) {
  Stage& stage = stages_.emplace_back(tabulate(name, value, axes));
  stage.simplify();
  return stage.output()(vars_of(axes));
}

Expr BlockedSoftmax::reduce(const std::string& name, Op op, const Expr& value, const std::vector<Axis>& axes,
                            const std::vector<Axis>& steps) {
  return reduce({name}, simple_reducer(op, value.dtype()), {value}, axes, steps)[0];
}

std::vector<Expr> BlockedSoftmax::reduce(const std::vector<std::string>& names, const ReducerPtr& reducer,
                                         const std::vector<Expr>& values, const std::vector<Axis>& axes,
                                         const std::vector<Axis>& steps) {
  const std::vector<Axis> all = concatenated(axes, steps);
  Stage stage = tabulate(names[0], values[0], all);
  const auto first_step = stage.axes.begin() + std::ssize(axes);
  stage.body = Stage::Reduction{{first_step, stage.axes.end()},
                                substitute(values, pair_up(vars_of(all), vars_of(stage.axes))),
                                reducer};
  stage.axes.erase(first_step, stage.axes.end());
  stage.outputs.clear();
  for (size_t i = 0; i < names.size(); ++i) {
    stage.outputs.push_back(make_buffer(names[i], values[i].dtype(), extents_of(axes)));
  }
  stage.simplify();
  return map(stages_.emplace_back(std::move(stage)).outputs,
             [&](const Buffer& output) { return output(vars_of(axes)); });
}

Expr BlockedSoftmax::lay_out(const std::string& name, const Expr& value, const std::vector<Axis>& axes) {
  add(name, value, axes);
  Buffer& table = stages_.back().outputs[0];
  table = edited(table, [&](TensorNode& node) { node.panel_width = axes.back().extent.as_int(); });
  return table(vars_of(axes));
}

/// Exporters hide a key with minus infinity, or with the lowest float32. That leaves it no weight only if its
/// query sees some other key. A milder bias, such as -10,000, does not count as hiding.
Expr BlockedSoftmax::find_seen_blocks(const BlockOfKeys& form, const std::vector<Axis>& together) {
  constexpr double kHidden = std::numeric_limits<float>::lowest();
  const Expr bias = bias_in(form.logit, attention_.score);
  const auto is_apart = [&](const Axis& axis) { return !uses(vars_of(together), axis.var); };
  const std::vector<Axis> apart = filter(axes_used(bias, form.by_row), is_apart);
  const Expr top =
      reduce("top", Op::Max, bias, concatenated(concatenated(apart, {form.block}), together), {form.key});
  const Expr best = reduce("best", Op::Max, top, concatenated(apart, together), {form.block});
  const Expr is_seen = cast(DType::I32, ~((top <= kHidden) & (best > kHidden / 2)));
  const std::vector<Axis> by_block = concatenated(apart, {form.block});
  return (together.empty() ? lay_out("seen", is_seen, by_block)
                           : reduce("seen", Op::Max, is_seen, by_block, together)) != 0;
}

Expr BlockedSoftmax::mix(const BlockOfKeys& form, int64_t longest_block) {
  const auto room = static_cast<double>(std::bit_ceil(static_cast<uint64_t>(longest_block)));
  const auto if_seen = [&](const Expr& element, double otherwise) {
    return if_then_else(form.is_seen, element, constant(DType::F32, otherwise));
  };

  const Expr logit = add("logits", form.logit, form.by_key);
  const Expr own_peak = reduce("peak", Op::Max, logit, form.by_block, {form.key});
  // A block that is wholly hidden then weighs nothing, and is not NaN.
  const Expr weight =
      add("weights", exp(logit - finite(own_peak)) * (form.portion * (1 / room)), form.by_key);
  const Expr mass = if_seen(reduce("mass", Op::Add, weight, form.by_block, {form.key}), 0);
  const Expr part = if_seen(reduce("part", Op::Add, weight * form.value,
                                   concatenated(form.by_block, {attention_.columns}), {form.key}),
                            0);
  const Expr peak = if_seen(own_peak, -std::numeric_limits<double>::infinity());

  const Expr greatest = reduce("greatest", Op::Max, peak, form.by_row, {form.block});
  const Expr shift = substitute(form.shift, {{attention_.greatest, greatest}});
  const Expr share = add("share", exp(finite(peak) - shift) * room, form.by_block);
  const Expr total = reduce("total", Op::Add, share * mass, form.by_row, {form.block});
  const Substitution of_block =
      pair_up({attention_.greatest, attention_.total, attention_.exponential}, {greatest, total, share});
  const Expr factor = add("factor", substitute(form.weight, of_block), form.by_block);
  const Expr mixed =
      reduce("mixed", Op::Add, factor * part, concatenated(form.by_row, {attention_.columns}), {form.block});
  return attention_.zeroes_faulty_rows ? select(total > 0, mixed, 0) : mixed;
}

std::vector<Stage> BlockedSoftmax::finish(Stage original, const Expr& result) && {
  original.body =
      Stage::Map{cast(original.output().dtype(), select(simplify(attention_.keys.extent > 0), result, 0))};
  original.simplify();
  return concatenated(std::move(stages_), {original});
}

}  // namespace kiln
