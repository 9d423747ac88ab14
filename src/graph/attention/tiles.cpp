// Attention on a GPU. A group of threads takes a strip of queries through one block of keys after another:
//
//   scores[strip, block, row, key]  = sum of queries[strip, row] * keys[block, key]
//   weights[strip, block, row, key] = exp(logit - peak), where peak is the greatest of the block's logits
//   part[strip, block, row, column] = sum of weights * values[block, key, column]
//
// A GPU has no room for every block's result, so they are combined as they come, by an online softmax. That
// is a reduction of tuples, and so an ordinary stage: the greatest logit so far, the sum of the exponentials
// below it, and the weighted mean of the values. A mean cannot overflow.
//
// With one query, the rows are the heads that share their keys. Every operand is padded to whole tiles with
// zeros, and the logits with minus infinity.
#include <bit>

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "graph/attention/attention_tile.h"
#include "graph/attention/blocked_softmax.h"
#include "graph/attention/forms.h"
#include "ir/reducer.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr int64_t kRowsOfWarp = AttentionTile::kRowsOfWarp;
/// Depth and columns are padded to a multiple of this.
constexpr int64_t kGrain = 16;
/// More would not leave a thread's sums in registers.
constexpr int64_t kMostColumnsOnTensorCores = 128;
constexpr int64_t kMostColumns = 256;

Axis fixed_axis(const char* name, int64_t extent) {
  return {make_var(name), int_constant(DType::I64, extent)};
}

/// The operand before it is widened from 16 bits.
Expr as_stored(const Expr& operand) {
  const bool widens = operand->op == Op::Cast && is_float(operand->operands[0].dtype()) &&
                      size_of(operand->operands[0].dtype()) == 2;
  return widens ? operand->operands[0] : operand;
}

ReducerPtr online_softmax() {
  const auto real = [](double value) { return constant(DType::F32, value); };
  const auto combine = [](const std::vector<Expr>& a, const std::vector<Expr>& b) {
    const Expr peak = max(a[0], b[0]);
    const Expr mass_of_a = a[1] * exp(finite(a[0]) - finite(peak));
    const Expr mass_of_b = b[1] * exp(finite(b[0]) - finite(peak));
    const Expr mass = mass_of_a + mass_of_b;
    const Expr inverse = select(mass > 0, 1 / mass, 0);
    return std::vector{peak, mass, fma(a[2], mass_of_a * inverse, b[2] * (mass_of_b * inverse))};
  };
  return make_reducer({real(-std::numeric_limits<double>::infinity()), real(0), real(0)}, combine);
}

HeadGroups rows_of(const SoftmaxProduct& attention) {
  if (!is_real(attention.queries)) return group_heads(attention);
  const auto is_head = [&](const Axis& axis) {
    return !equal(axis.var, attention.queries.var) && !equal(axis.var, attention.columns.var);
  };
  return {.heads = filter(attention.axes, is_head), .member = attention.queries, .original = {}};
}

class TileWriter {
 public:
  TileWriter(const SoftmaxProduct& attention, int64_t depth, int64_t columns, const TargetInfo& target)
      : attention_(attention),
        target_(target),
        stages_(attention),
        groups_(rows_of(attention)),
        step_(fixed_axis("k", round_up(depth, kGrain))),
        column_(fixed_axis("column", round_up(columns, kGrain))) {}

  /// Takes the largest tile that fits shared memory with all its stages, or else with fewer. Returns whether
  /// there is one.
  bool choose_tile() {
    const std::vector<AttentionTile> all = candidates();
    auto tile = std::ranges::find_if(
        all, [&](const AttentionTile& own) { return own.stages(target_) == own.best_stages(target_); });
    if (tile == all.end()) {
      tile = std::ranges::find_if(all, [&](const AttentionTile& own) { return own.stages(target_) > 0; });
    }
    if (tile == all.end()) return false;
    row_ = fixed_axis("row", tile->rows);
    key_ = fixed_axis("key", tile->keys);
    strip_ = {make_var("strip"), simplify(ceil_div(groups_.member.extent, tile->rows))};
    block_ = {make_var("block"), simplify(ceil_div(attention_.keys.extent, tile->keys))};
    return true;
  }

  std::vector<Stage> run(const Stage& mix) && {
    const auto within = [&](const std::vector<Axis>& axes) { return concatenated(groups_.heads, axes); };
    const Expr is_row = strip_.var * row_.extent + row_.var < groups_.member.extent;
    const Expr is_key = block_.var * key_.extent + key_.var < attention_.keys.extent;
    const Expr is_step = step_.var < element_count(extents_of(attention_.depth));
    const Expr is_column = column_.var < attention_.columns.extent;
    const Expr query = copy("queries", attention_.query, is_row & is_step, within({strip_, row_, step_}));
    const Expr key = copy("keys", attention_.key, is_key & is_step, within({block_, key_, step_}));
    const Expr value = copy("values", attention_.value, is_key & is_column, within({block_, key_, column_}));

    const std::vector<Axis> by_row = within({strip_, block_, row_});
    const std::vector<Axis> by_key = concatenated(by_row, {key_});
    const Expr score = stages_.reduce("scores", Op::Add, query * key, by_key, {step_});
    const Expr own_logit =
        substitute(in_tiles(attention_.logit), {{attention_.score, cast(attention_.score.dtype(), score)}});
    const Expr hidden = constant(DType::F32, -std::numeric_limits<double>::infinity());
    const Expr logit = stages_.lay_out("logits", if_then_else(is_row & is_key, own_logit, hidden), by_key);
    const Expr peak = stages_.reduce("peak", Op::Max, logit, by_row, {key_});

    // Dividing the weights by `room` keeps a block's sum from exceeding its largest value. Values of float16
    // are too small to overflow a float32 sum, and need none.
    const DType weight_type =
        uses_tensor_cores(row_.extent.as_int().value()) ? attention_.weight_type : DType::F32;
    const double room = weight_type == DType::F16 ? 1 : static_cast<double>(key_.extent.as_int().value());
    const Expr weight =
        cast(DType::F32,
             stages_.lay_out("weights", cast(weight_type, exp(logit - finite(peak)) * (1 / room)), by_key));
    const Expr mass = stages_.reduce("mass", Op::Add, weight, by_row, {key_});
    const Expr part =
        stages_.reduce("part", Op::Add, weight * value, concatenated(by_row, {column_}), {key_});

    const std::vector<Axis> by_column = within({strip_, row_, column_});
    const std::vector<Expr> running =
        stages_.reduce({"greatest", "total", "mean"}, online_softmax(),
                       {peak, mass, part * select(mass > 0, 1 / mass, 0)}, by_column, {block_});
    const Expr attended = stages_.lay_out(
        "attended", if_then_else(is_row, normalized(running[0], running[1] * room, running[2]), 0),
        by_column);

    const Expr& row = groups_.member.var;
    const Expr result = substitute(attended, {{strip_.var, row / row_.extent},
                                              {row_.var, row % row_.extent},
                                              {column_.var, attention_.columns.var}});
    return std::move(stages_).finish(mix, substitute(result, groups_.original));
  }

 private:
  bool uses_tensor_cores(int64_t rows) const {
    const auto multiplies = [&](DType left, const Expr& right) {
      return std::ranges::any_of(target_.dot_instructions, [&](const DotInstruction& dot) {
        return dot.threads > 1 && dot.left == left && dot.right == as_stored(right).dtype();
      });
    };
    return rows >= kRowsOfWarp && column_.extent.as_int() <= kMostColumnsOnTensorCores &&
           multiplies(as_stored(attention_.query).dtype(), attention_.key) &&
           multiplies(attention_.weight_type, attention_.value);
  }

  /// Tall strips read the keys less often, but may leave units idle.
  int64_t best_rows() const {
    constexpr int64_t kMostSums = 32 * AttentionTile::kMostThreads;
    const Expr& count = groups_.member.extent;
    const auto all = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(ample(count), 64)));
    if (is_const(count) && all < kRowsOfWarp) return all;
    const auto is_too_tall = [&](int64_t rows) {
      const int64_t groups = typical_count(groups_.heads) * ceil_div(typical(count), rows);
      return 2 * groups < target_.compute_units ||
             (!uses_tensor_cores(rows) && rows * column_.extent.as_int().value() > kMostSums);
    };
    int64_t rows = std::max(all, kRowsOfWarp);
    while (rows > kRowsOfWarp && is_too_tall(rows)) rows /= 2;
    return rows;
  }

  /// Best first.
  std::vector<AttentionTile> candidates() const {
    const auto bytes = [](const Axis& axis, const Expr& operand) {
      return axis.extent.as_int().value() * size_of(as_stored(operand).dtype());
    };
    std::vector<AttentionTile> all;
    const auto add = [&](int64_t rows, int64_t keys) {
      all.push_back({rows, keys, bytes(step_, attention_.query), bytes(step_, attention_.key),
                     bytes(column_, attention_.value), uses_tensor_cores(rows)});
    };
    int64_t rows = best_rows();
    for (; rows > kRowsOfWarp; rows /= 2) {
      for (const int64_t keys : {64, 32}) add(rows, keys);
    }
    for (const int64_t keys : {64, 32, 16}) add(rows, keys);
    return all;
  }

  Expr in_tiles(const Expr& value) const {
    Substitution own =
        pair_up(vars_of(attention_.depth), delinearize(step_.var, extents_of(attention_.depth)));
    own.emplace(groups_.member.var, strip_.var * row_.extent + row_.var);
    own.emplace(attention_.keys.var, block_.var * key_.extent + key_.var);
    own.emplace(attention_.columns.var, column_.var);
    // Before the rows are padded, it shows that all the members of a group read the same keys.
    Analyzer analyzer(concatenated(groups_.heads, {groups_.member}));
    return substitute(analyzer.simplify(substitute(value, groups_.own)), own);
  }

  Expr copy(const std::string& name, const Expr& operand, const Expr& is_inside,
            const std::vector<Axis>& axes) {
    const Expr stored = in_tiles(as_stored(operand));
    const Expr padded = if_then_else(is_inside, stored, int_constant(stored.dtype(), 0));
    return cast(DType::F32, stages_.lay_out(name, padded, axes));
  }

  /// Normalises by the model's own formulas, treating the whole row as a single key.
  Expr normalized(const Expr& greatest, const Expr& mass, const Expr& mean) const {
    const Expr shift = substitute(in_tiles(attention_.shift), {{attention_.greatest, greatest}});
    const Expr total = exp(finite(greatest) - shift) * mass;
    const Substitution of_row =
        pair_up({attention_.greatest, attention_.total, attention_.exponential}, {greatest, total, total});
    const Expr mixed = substitute(in_tiles(attention_.weight), of_row) * mean;
    return attention_.zeroes_faulty_rows ? select(total > 0, mixed, 0) : mixed;
  }

  const SoftmaxProduct& attention_;
  const TargetInfo& target_;
  BlockedSoftmax stages_;
  const HeadGroups groups_;
  const Axis step_;
  const Axis column_;
  Axis strip_;
  Axis row_;
  Axis block_;
  Axis key_;
};

}  // namespace

std::vector<Stage> attend_in_tiles(const SoftmaxProduct& attention, const Stage& mix,
                                   const TargetInfo& target) {
  const int64_t depth = element_count(extents_of(attention.depth)).as_int().value_or(0);
  const int64_t columns = attention.columns.extent.as_int().value_or(0);
  if (!target.has_fast_shared || target.max_threads < AttentionTile::kMostThreads ||
      attention.total.dtype() != DType::F32 || depth == 0 || columns == 0 || columns > kMostColumns) {
    return {};
  }
  TileWriter writer(attention, depth, columns, target);
  return writer.choose_tile() ? std::move(writer).run(mix) : std::vector<Stage>();
}

}  // namespace kiln
