// Each block of keys has a softmax of its own, as in an online softmax, and the blocks are then weighed
// against one another. The queries of a strip lie side by side, so no reduction crosses a vector's lanes.
//
//   scores[strip, block, key, query] = sum of k[key] * q[strip, query]
//   peak[strip, block, query]        = the greatest of the block's logits
//   part[strip, block, query, c]     = sum over the block of exp(logit - peak) / room * v[key, c]
//   mixed[strip, query, c]           = sum over the blocks of (exp(peak - shift) * room, normalised) * part
//
// `room` is a power of two, and no less than a block's length. So no sum exceeds the largest value, and none
// overflows.
//
// Blocks are of one length, and the last moves inwards. A key that it shares with its neighbour has half its
// weight in each: to give it none in one would make NaN of an infinite value.
#include "graph/groups/attend_in_blocks.h"

#include <bit>
#include <limits>

#include "arith/access.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "compute/softmax_product.h"
#include "ir/reducer.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/limits.h"

namespace kiln {
namespace {

/// Wide strips take fewer loads for each multiply-add, and have more idle lanes in the last.
int64_t strip_width(const Expr& queries, int64_t lanes) {
  constexpr int64_t kManyQueries = 256;
  const int64_t count = typical(queries);
  if (!is_const(queries)) return (count < kManyQueries ? 2 : 3) * lanes;
  const auto cost = [&](int64_t vectors) { return ceil_div(count, vectors * lanes) * (4 * vectors + 1); };
  return lanes * std::ranges::min({int64_t{4}, int64_t{3}, int64_t{2}, int64_t{1}}, {}, cost);
}

bool gains_from_blocks(const SoftmaxProduct& attention, int64_t lanes) {
  const auto is_plain = [](const Expr& operand) { return operand->op == Op::Load; };
  if (attention.score.dtype() != DType::F32 || !is_plain(attention.key) || !is_plain(attention.value))
    return false;
  Analyzer analyzer(concatenated(attention.axes, {attention.keys}));
  const Linear address = address_of(attention.value->buffer(), attention.value->operands, analyzer);
  const auto stride = stride_along(address, attention.columns.var);
  const bool has_vectors =
      stride && (*stride - 1).is_zero() && equal(attention.columns.var, attention.axes.back().var);
  const auto by_column = [&](const Expr& part) { return uses(part, attention.columns.var); };
  return has_vectors && analyzer.range(attention.queries.extent).max >= lanes / 2 &&
         !is_int(attention.keys.extent, 0) &&
         std::ranges::none_of(
             std::array{attention.query, attention.key, attention.logit, attention.shift, attention.weight},
             by_column);
}

class BlockWriter {
 public:
  BlockWriter(const SoftmaxProduct& attention, const AttentionBlocking& blocking, NameSize name_size)
      : attention_(attention),
        room_(static_cast<double>(std::bit_ceil(static_cast<uint64_t>(blocking.keys)))) {
    const int64_t width = strip_width(attention.queries.extent, blocking.lanes);
    query_ = {make_var("query"), int_constant(DType::I64, width)};
    strips_ = filter(attention.axes, [&](const Axis& axis) {
      return !equal(axis.var, attention.queries.var) && !equal(axis.var, attention.columns.var);
    });
    strips_.push_back({make_var("strip"), simplify(ceil_div(attention.queries.extent, width))});

    const Expr& keys = attention.keys.extent;
    const Expr blocks = simplify(ceil_div(keys, blocking.keys));
    block_ = {make_var("block"), name_size("blocks", blocks, limits::kElements)};
    key_ = {make_var("key"), name_size("keys", simplify(ceil_div(keys, max(blocks, 1))), blocking.keys)};
  }

  /// The last of them takes the place of `mix`.
  std::vector<Stage> run(Stage mix) && {
    const std::vector<Axis> by_query = concatenated(strips_, {query_});
    const std::vector<Axis> by_block = concatenated(strips_, {block_, query_});
    const std::vector<Axis> by_key = concatenated(strips_, {block_, key_, query_});
    const Expr queries = lay_side_by_side("queries", attention_.query);
    const Expr logit_of_score = with_tables(attention_.logit);
    const Expr shift_of_greatest = with_tables(attention_.shift);
    const Expr normalised = with_tables(attention_.weight);

    const Expr score =
        reduce("scores", Op::Add, in_blocks(attention_.key) * queries, by_key, attention_.depth);
    const Expr logit = add("logits", substitute(logit_of_score, {{attention_.score, score}}), by_key);
    const Expr peak = reduce("peak", Op::Max, logit, by_block, {key_});
    // A block that is wholly hidden then weighs nothing, and is not NaN.
    const Expr finite_peak = max(peak, std::numeric_limits<float>::lowest());
    const Expr weight = add("weights", exp(logit - finite_peak) * key_scale(), by_key);
    const Expr mass = reduce("mass", Op::Add, weight, by_block, {key_});
    const Expr part = reduce("part", Op::Add, weight * in_blocks(attention_.value),
                             concatenated(by_block, {attention_.columns}), {key_});

    const Expr greatest = reduce("greatest", Op::Max, peak, by_query, {block_});
    const Expr shift = substitute(shift_of_greatest, {{attention_.greatest, greatest}});
    const Expr share = add("share", exp(finite_peak - shift) * room_, by_block);
    const Expr total = reduce("total", Op::Add, share * mass, by_query, {block_});
    const Substitution of_block =
        pair_up({attention_.greatest, attention_.total, attention_.exponential}, {greatest, total, share});
    const Expr portion = add("portion", substitute(normalised, of_block), by_block);
    const Expr mixed =
        reduce("mixed", Op::Add, portion * part, concatenated(by_query, {attention_.columns}), {block_});

    const Expr& row = attention_.queries.var;
    const Expr result =
        substitute(attention_.zeroes_faulty_rows ? select(total > 0, mixed, 0) : mixed,
                   {{strips_.back().var, row / query_.extent}, {query_.var, row % query_.extent}});
    mix.body = Stage::Map{select(simplify(attention_.keys.extent > 0), result, 0)};
    mix.simplify();
    return concatenated(stages_, {mix});
  }

 private:
  bool has_overlap() const { return !can_prove_equal(block_.extent * key_.extent, attention_.keys.extent); }

  Expr first_key() const {
    const Expr even = block_.var * key_.extent;
    return has_overlap() ? min(even, attention_.keys.extent - key_.extent) : even;
  }

  Expr key_scale() const {
    const Expr whole = constant(DType::F32, 1 / room_);
    if (!has_overlap()) return whole;
    const Expr key = first_key() + key_.var;
    const Expr is_shared =
        (key >= attention_.keys.extent - key_.extent) & (key < (block_.extent - 1) * key_.extent);
    return select(is_shared, constant(DType::F32, 0.5 / room_), whole);
  }

  Expr in_blocks(const Expr& value) const {
    return substitute(value, {{attention_.queries.var, strips_.back().var * query_.extent + query_.var},
                              {attention_.keys.var, first_key() + key_.var}});
  }

  // These add a stage, and return its element at `axes`.
  Expr add(const std::string& name, const Expr& value, const std::vector<Axis>& axes) {
    Stage& stage = stages_.emplace_back(tabulate(name, value, axes));
    stage.simplify();
    return stage.output()(vars_of(axes));
  }

  Expr reduce(const std::string& name, Op op, const Expr& value, const std::vector<Axis>& axes,
              const std::vector<Axis>& steps) {
    Stage stage = tabulate(name, value, concatenated(axes, steps));
    const auto first_step = stage.axes.begin() + std::ssize(axes);
    stage.body =
        Stage::Reduction{{first_step, stage.axes.end()}, {stage.value()}, simple_reducer(op, value.dtype())};
    stage.axes.erase(first_step, stage.axes.end());
    stage.outputs = {make_buffer(name, value.dtype(), extents_of(axes))};
    stage.simplify();
    return stages_.emplace_back(std::move(stage)).output()(vars_of(axes));
  }

  /// A table that has the value for the queries of a strip side by side.
  Expr lay_side_by_side(const std::string& name, const Expr& value) {
    const Expr is_query = attention_.queries.var < attention_.queries.extent;
    const Expr padded = in_blocks(if_then_else(is_query, value, constant(value.dtype(), 0)));
    const auto all =
        concatenated(concatenated(strips_, {block_, key_}), concatenated(attention_.depth, {query_}));
    const std::vector<Axis> axes = axes_used(padded, all);
    Stage& table = stages_.emplace_back(tabulate(name, padded, axes));
    table.outputs = {
        edited(table.output(), [&](TensorNode& node) { node.panel_width = query_.extent.as_int(); })};
    table.simplify();
    return table.output()(vars_of(axes));
  }

  /// Gives such a table to each read that differs from query to query, as of a mask.
  Expr with_tables(const Expr& value) {
    return in_blocks(rewrite_top_down(value, [&](const Expr& node, ExprRewrite recurse) {
      const bool is_read = node->op == Op::Load || (node->op == Op::IfThenElse && node->reads_memory);
      const bool needs_table = is_read && uses(node, attention_.queries.var);
      return needs_table ? lay_side_by_side("table", node) : map_operands(node, recurse);
    }));
  }

  const SoftmaxProduct& attention_;
  double room_;
  /// The batch, the heads and then the strips.
  std::vector<Axis> strips_;
  Axis query_;
  Axis block_;
  Axis key_;
  std::vector<Stage> stages_;
};

}  // namespace

void attend_in_blocks(Group& group, const AttentionBlocking& blocking, NameSize name_size) {
  const std::span<const Stage> stages(std::ranges::find_if(group.stages, is_anchor), group.stages.end());
  const auto found = stages.empty() ? std::nullopt : match_attention(stages);
  const auto attention = found ? match_softmax_product(*found, stages) : std::nullopt;
  if (!attention || !gains_from_blocks(*attention, blocking.lanes)) return;

  const auto is_between = [&](const Buffer& tensor) { return attention->between.contains(tensor); };
  const auto reads_between = [&](const Stage& stage) {
    return std::ranges::any_of(stage.inputs(), is_between);
  };
  const Stage& mix = stages[found->mix_at];
  if (std::ranges::any_of(group.results, is_between) ||
      std::ranges::any_of(stages.subspan(found->mix_at + 1), reads_between)) {
    return;
  }
  std::vector<Stage> rewritten;
  for (const Stage& stage : group.stages) {
    if (&stage == &mix) {
      append(rewritten, BlockWriter(*attention, blocking, name_size).run(mix));
    } else if (!is_between(stage.output())) {
      rewritten.push_back(stage);
    }
  }
  group.stages = std::move(rewritten);
}

}  // namespace kiln
