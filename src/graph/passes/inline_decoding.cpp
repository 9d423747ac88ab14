// A quantised weight arrives as integers, and maps that decode them; one of float16, with a cast. Folding
// those would store the weight several times as large, so whatever reads it takes them in instead:
//
//   w[k, n] = float32(q[k, n]) * scale[k // 32, n]
//   y[m, n] = sum[k](x[m, k] * w[k, n])      ->      sum[k](x[m, k] * (float32(q[k, n]) * scale[k // 32, n]))

#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "graph/stage_tools.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// With few rows a product decodes each element as it reads it, so that must be little work.
constexpr int64_t kDearestDecoding = 10;
constexpr int kLargestDecoding = 200;
/// A smaller constant, such as a bias, is read often and saves nothing to speak of.
constexpr int64_t kLeastTableBytes = 32 << 10;

/// The value with the maps behind it written out, or as many of them as keep it small.
Expr unfolded(Expr value, const MapsByOutput& maps) {
  const auto definition = [&](const Expr& node) { return inline_load(node, maps); };
  while (value->size <= kLargestDecoding) {
    const Expr before = std::exchange(value, rewrite(value, definition));
    if (identical(value, before)) break;
  }
  return value;
}

/// Whether `decoded` makes the weights cheaply from numbers that take far less room.
bool is_worth_keeping(const Expr& decoded, const Buffer& weights) {
  const std::vector<Expr> loads = loads_of(decoded);
  std::vector<Buffer> sources;
  for (const Expr& load : loads) append_unique(sources, load->buffer());
  Expr bytes = 0;
  for (const Buffer& source : sources) bytes = bytes + bytes_of(source);
  const auto is_narrow = [&](const Expr& load) { return size_of(load.dtype()) < size_of(weights.dtype()); };
  const bool is_small = std::ranges::any_of(loads, is_narrow) && is_true(bytes * 2 <= bytes_of(weights));
  // A look-up in a table would be a gather for each vector.
  return is_small && decoded->size <= kLargestDecoding && cost_of(decoded) <= kDearestDecoding &&
         std::ranges::none_of(loads, is_indirect);
}

void decode_in_product(Stage& stage, const Contraction& product, const BufferSet& foldable,
                       const MapsByOutput& maps) {
  if (!maps.contains(product.right.buffer()) || product.pattern() == Pattern::Reduction) return;
  Stage fused = stage;
  fused.value() = product.left.value * unfolded(product.right.value, maps);
  fused.simplify();
  const auto decoding = match_with_weights(fused, foldable);
  if (decoding && !decoding->right.is_guarded() &&
      is_worth_keeping(decoding->right.value, product.right.buffer())) {
    stage = std::move(fused);
  }
}

/// An embedding table is the usual case.
void decode_in_map(Stage& stage, const MapsByOutput& maps) {
  stage.rewrite_exprs([&](const Expr& node) {
    if (node->op != Op::Load || !maps.contains(node->buffer()) ||
        is_true(bytes_of(node->buffer()) < kLeastTableBytes)) {
      return node;
    }
    Stage table = *maps.at(node->buffer());
    table.value() = unfolded(table.value(), maps);
    table.simplify();
    return is_worth_keeping(table.value(), table.output()) ? table.value_at(node->operands) : node;
  });
}

}  // namespace

void inline_decoding(Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  MapsByOutput maps;
  for (Stage& stage : graph.stages) {
    if (!stage.is_definition()) continue;
    if (foldable.contains(stage.output())) {
      if (stage.is_map()) maps.emplace(stage.output(), &stage);
    } else if (stage.is_map()) {
      decode_in_map(stage, maps);
    } else if (const auto product = match_with_weights(stage, foldable)) {
      decode_in_product(stage, *product, foldable, maps);
    }
  }
  remove_dead_stages(graph);
}

}  // namespace kiln
