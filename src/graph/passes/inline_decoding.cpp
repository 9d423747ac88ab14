// A quantised weight arrives as integers, and maps that decode them. Folding those would store the weight
// several times as large, so the product takes them into its operand instead:
//
//   w[k, n] = float32(q[k, n]) * scale[k // 32, n]
//   y[m, n] = sum[k](x[m, k] * w[k, n])      ->      sum[k](x[m, k] * (float32(q[k, n]) * scale[k // 32, n]))

#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// With few rows a product decodes each element as it reads it, so that must be little work.
constexpr int64_t kDearestDecoding = 10;
constexpr int kLargestDecoding = 200;

/// The value with the maps behind it written out, or as many of them as keep it small.
Expr unfolded(Expr value, const BufferMap<const Stage*>& maps) {
  const auto definition = [&](const Expr& node) {
    const bool is_known = node->op == Op::Load && maps.contains(node->buffer());
    return is_known ? maps.at(node->buffer())->value_at(node->operands) : node;
  };
  while (value->size <= kLargestDecoding) {
    const Expr before = std::exchange(value, rewrite(value, definition));
    if (identical(value, before)) break;
  }
  return value;
}

/// Whether `decoded` makes the weights cheaply from integers that take far less room.
bool is_worth_keeping(const Operand& decoded, const Operand& weights) {
  std::vector<Buffer> sources;
  for (const Expr& load : loads_of(decoded.value)) append_unique(sources, load->buffer());
  Expr bytes = 0;
  for (const Buffer& source : sources) bytes = bytes + bytes_of(source);
  const bool is_small = is_integer(decoded.load.dtype()) && is_true(bytes * 2 <= bytes_of(weights.buffer()));

  // A look-up in a table would be a gather for each vector.
  const auto is_lookup = [](const Expr& load) { return loads_of(load).size() > 1; };
  const bool is_cheap = decoded.value->size <= kLargestDecoding &&
                        cost_of(decoded.value) <= kDearestDecoding &&
                        std::ranges::none_of(decoded.side_loads, is_lookup);
  return is_small && is_cheap && !decoded.is_guarded();
}

}  // namespace

void inline_decoding(Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  BufferMap<const Stage*> maps;
  for (Stage& stage : graph.stages) {
    if (stage.is_map() && foldable.contains(stage.output())) maps.emplace(stage.output(), &stage);

    // A window uses each weight many times, and Winograd's form needs them as floats.
    const auto product = match_with_weights(stage, foldable);
    if (!product || product->columns().empty() || !product->window.empty()) continue;
    if (!maps.contains(product->right.buffer())) continue;

    Stage fused = stage;
    fused.value() = product->left.value * unfolded(product->right.value, maps);
    fused.simplify();
    const auto decoding = match_with_weights(fused, foldable);
    if (decoding && is_worth_keeping(decoding->right, product->right)) stage = std::move(fused);
  }
  remove_dead_stages(graph);
}

}  // namespace kiln
