#include "graph/attention/operands.h"

#include <cmath>

#include "arith/typical.h"
#include "compute/attention.h"
#include "compute/pattern.h"
#include "graph/stage_list.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// A product of two activations, whose result goes through a softmax.
std::optional<Attention> attention_at(const Graph& graph, size_t position, const BufferSet& foldable) {
  constexpr size_t kLongestSoftmax = 96;
  const Stage& stage = graph.stages[position];
  const auto is_weight = [&](const Buffer& input) { return foldable.contains(input); };
  if (!stage.is_reduction() || std::ranges::any_of(stage.inputs(), is_weight)) return std::nullopt;
  const auto rest = std::span(graph.stages).subspan(position);
  return match_attention(rest.first(std::min(rest.size(), kLongestSoftmax)));
}

/// The element with the views behind it written out.
Expr through_views(Expr element, const StageList& stages) {
  for (const Stage* view = stages.map_behind(element); view != nullptr && is_view(*view);
       view = stages.map_behind(element)) {
    element = view->value_at(element->operands);
  }
  return element;
}

/// Stores `value` as an operand of the product, with its axes in the product's order.
Expr operand_table(StageList& stages, const Expr& value, const Stage& product) {
  return stages.table("mul", value, axes_used(value, product.all_axes()));
}

class MaskInliner {
 public:
  MaskInliner(StageList& stages, const Stage& reader)
      : stages_(stages), axes_(reader.axes), query_(axes_[axes_.size() - 2].var), key_(axes_.back().var) {}

  /// A formula for the mask's element, if there is a cheap one that reads no tensor indexed by both query and
  /// key.
  std::optional<Expr> inlined(const Expr& element) const {
    constexpr int kLongestMask = 400;
    Expr value = element;
    for (Expr before; !before.defined() || !identical(before, value);) {
      before = value;
      value = rewrite(value, [&](const Expr& node) {
        const Stage* definition = has_both(node) ? stages_.map_behind(node) : nullptr;
        return definition != nullptr ? definition->value_at(node->operands) : node;
      });
      if (value->size > kLongestMask) return std::nullopt;
    }
    constexpr int64_t kDearestMask = 12;
    const auto is_square = [&](const Expr& load) { return has_both(load); };
    if (std::ranges::any_of(loads_of(value), is_square) || cost_of(outline(value)) > kDearestMask)
      return std::nullopt;
    return with_tables(value);
  }

 private:
  bool has_both(const Expr& value) const { return uses(value, query_) && uses(value, key_); }

  /// The work that remains for each pair of a query and a key: all other parts become variables.
  Expr outline(const Expr& value) const {
    return rewrite_top_down(value, [&](const Expr& node, ExprRewrite recurse) {
      return has_both(node) ? map_operands(node, recurse) : make_var("known", node->type);
    });
  }

  /// What is read for a query alone, or a key alone, is worked out once for all heads and layers.
  Expr with_tables(const Expr& value) const {
    return rewrite_top_down(value, [&](const Expr& node, ExprRewrite recurse) {
      // What a condition guards may be out of bounds without it.
      if (!node->reads_memory || (has_both(node) && node->op == Op::IfThenElse)) return node;
      return has_both(node) ? map_operands(node, recurse)
                            : stages_.table("mask", node, axes_used(node, axes_));
    });
  }

  StageList& stages_;
  const std::vector<Axis> axes_;
  const Expr query_;
  const Expr key_;
};

}  // namespace

std::vector<Expr> find_keys_and_values(const Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  std::vector<Expr> loads;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    if (const auto attention = attention_at(graph, i, foldable)) {
      append(loads, std::array{attention->scores.right.load, attention->mix.right.load});
    }
  }
  return loads;
}

void scale_queries(Graph& graph) {
  StageList stages(graph);
  stages.rewrite_each([&](Stage& stage) {
    if (const auto attention = attention_at(graph, stages.position(), stages.foldable())) {
      const Contraction& scores = attention->scores;
      const Expr key = through_views(scores.right.value, stages);
      const Stage* scaling = stages.map_behind(key);
      const Expr scaled = scaling != nullptr ? scaling->value_at(key->operands) : key;
      // Such a factor cannot make a query overflow, and what it loses of a tiny one no exponential would
      // show.
      if (scaled->op == Op::Mul && scaled.dtype() == DType::F32 && scaled->operands[0]->op == Op::Load &&
          is_const(scaled->operands[1]) && std::abs(scaled->operands[1]->value().real()) <= 1) {
        const Expr keys = operand_table(stages, scaled->operands[0], stage);
        stage.value() = operand_table(stages, scores.left.value * scaled->operands[1], stage) * keys;
      }
    }
  });
}

void inline_masks(Graph& graph) {
  constexpr int64_t kLargeMask = 1 << 18;
  StageList stages(graph);
  BufferSet logits;
  const auto is_logit = [&](const Buffer& input) { return logits.contains(input); };
  stages.rewrite_each([&](Stage& stage) {
    const size_t rank = stage.axes.size();
    const bool is_large =
        rank >= 2 && ample(stage.axes[rank - 2].extent * stage.axes[rank - 1].extent) >= kLargeMask;
    if (is_large && attention_at(graph, stages.position(), stages.foldable())) {
      logits.insert(stage.output());
    } else if (is_large && stage.is_map() && std::ranges::any_of(stage.inputs(), is_logit)) {
      logits.insert(stage.output());
      const MaskInliner inliner(stages, stage);
      stage.value() = rewrite_top_down(stage.value(), [&](const Expr& node, ExprRewrite recurse) {
        if (node->op == Op::IfThenElse) return node;
        if (node->op != Op::Load) return map_operands(node, recurse);
        const bool is_mask = !is_logit(node->buffer()) && !stages.is_constant(node) &&
                             uses(node, stage.axes[rank - 2].var) && uses(node, stage.axes[rank - 1].var);
        return is_mask ? inliner.inlined(node).value_or(node) : node;
      });
      stage.simplify();
    }
  });
}

}  // namespace kiln
