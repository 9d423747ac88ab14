// A tensor of a 4-bit or a 2-bit type has a byte for each element. A constant need not:
//
//   w[p, k, n]      ->      bitcast<int4>(bytes[p, k // 2, n] >> k % 2 * 4 & 15)
//
// In weights that lie in panels, the elements that share a byte are steps and not lanes. One shift and one
// mask then decode a whole vector.
#include "compute/dot.h"
#include "graph/passes/passes.h"
#include "graph/stage_tools.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr int64_t kLeastBytes = 1 << 10;
constexpr double kSlightWaste = 1.05;

int64_t codes_per_byte(const Buffer& codes) { return 8 / traits(codes.dtype()).bits; }

Expr shift_of(const Buffer& codes, const Expr& position) {
  return cast(DType::U8, position % codes_per_byte(codes) * traits(codes.dtype()).bits);
}

struct Packing {
  Buffer bytes;
  size_t dimension;
};

/// The innermost dimension that the reader does not take as one vector, unless its last byte would be mostly
/// filler.
size_t dimension_to_pack(const Buffer& codes, const Stage& reader) {
  if (!codes->panel_width) return codes.rank() - 1;
  const auto product = match_contraction(reader);
  const size_t in_vector = product && dot_group(*product) ? 2 : 1;
  const auto waste = [&](size_t dimension) {
    const int64_t extent = codes.shape()[dimension].as_int().value();
    return static_cast<double>(round_up(extent, codes_per_byte(codes))) / static_cast<double>(extent);
  };
  size_t best = codes.rank() - 1;
  for (size_t dimension = 0; dimension + in_vector < codes.rank(); ++dimension) {
    if (dimension == 0 || waste(dimension) <= std::max(waste(best), kSlightWaste)) best = dimension;
  }
  return best;
}

/// The constant maps that give codes, by their results. They are copies, since the pass moves the originals.
using Definitions = BufferMap<Stage>;

/// The element with those maps inlined, so that the codes never take a byte each, even while compiling.
/// Unlike `inline_load`, it follows a whole chain, and stops at a map that has several loads.
Expr with_definitions_inlined(const Expr& element, const Definitions& definitions) {
  constexpr int kLargestDefinition = 400;
  const auto found = element->op == Op::Load ? definitions.find(element->buffer()) : definitions.end();
  if (found == definitions.end()) return element;
  const Expr value = found->second.value_at(element->operands);
  // With several loads in each, a chain of definitions would grow exponentially.
  if (value->size > kLargestDefinition || loads_of(value).size() > 1) return element;
  return rewrite(value, [&](const Expr& node) { return with_definitions_inlined(node, definitions); });
}

Stage packing_stage(const Buffer& codes, size_t dimension, const Definitions& definitions) {
  std::vector<Axis> axes = axes_over(codes);
  const Axis along = axes[dimension];
  axes[dimension].extent = ceil_div(along.extent, codes_per_byte(codes));
  Expr byte = int_constant(DType::U8, 0);
  for (int64_t i = 0; i < codes_per_byte(codes); ++i) {
    Indices element = vars_of(axes);
    element[dimension] = along.var * codes_per_byte(codes) + i;
    const Expr field = bitcast(DType::U8, with_definitions_inlined(codes(element), definitions))
                       << shift_of(codes, int_constant(DType::I64, i));
    byte = byte | if_then_else(element[dimension] < along.extent, field, 0);
  }
  Stage packing = tabulate(codes.name(), byte, axes);
  packing.outputs = {
      edited(packing.output(), [&](TensorNode& node) { node.panel_width = codes->panel_width; })};
  packing.simplify();
  return packing;
}

Expr unpacked(const Expr& load, const Packing& packing) {
  const Buffer& codes = load->buffer();
  Indices element = load->operands;
  const Expr position = element[packing.dimension];
  element[packing.dimension] = position / codes_per_byte(codes);
  const int mask = (1 << traits(codes.dtype()).bits) - 1;
  return bitcast(codes.dtype(), (packing.bytes(element) >> shift_of(codes, position)) & mask);
}

}  // namespace

void pack_codes(Graph& graph) {
  if (!graph.folds) return;
  const BufferSet foldable = find_foldable(graph);
  const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
  const std::vector<bool> multiplies = map(graph.stages, &Stage::is_reduction);
  BufferMap<Packing> packings;
  Definitions definitions;
  std::vector<Stage> stages;
  for (Stage& stage : graph.stages) {
    if (stage.is_map() && foldable.contains(stage.output()) && codes_per_byte(stage.output()) > 1) {
      definitions.emplace(stage.output(), stage);
    }
    if (stage.is_definition() && !foldable.contains(stage.output())) {
      for (const Buffer& input : stage.inputs()) {
        if (codes_per_byte(input) < 2 || !foldable.contains(input) || is_true(bytes_of(input) < kLeastBytes))
          continue;
        if (!packings.contains(input)) {
          // A tied embedding is gathered from before it is multiplied by, and the product's needs come first.
          const auto product =
              std::ranges::find_if(readers.at(input), [&](size_t i) { return multiplies[i]; });
          const size_t dimension =
              dimension_to_pack(input, product == readers.at(input).end() ? stage : graph.stages[*product]);
          stages.emplace_back(packing_stage(input, dimension, definitions)).origins = stage.origins;
          packings.emplace(input, Packing{stages.back().output(), dimension});
        }
        stage.rewrite_exprs([&](const Expr& node) {
          return node->op == Op::Load && node->buffer() == input ? unpacked(node, packings.at(input)) : node;
        });
      }
    }
    stages.push_back(std::move(stage));
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
}

}  // namespace kiln
