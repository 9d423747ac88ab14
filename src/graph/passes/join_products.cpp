// Products of one operand become one product, with their weights' panels end to end:
//
//   gate[m, n] = sum of x[m, k] * g[n // 16, k, n % 16]
//   up[m, n]   = sum of x[m, k] * u[n // 16, k, n % 16]
//   y[m, n]    = silu(gate[m, n]) * up[m, n]
// ->
//   both[m, n] = sum of x[m, k] * w[n // 16, k, n % 16]
//   y[m, n]    = silu(both[m, n]) * both[m, n + 1536]
//
// The threads then meet once instead of twice, and no tile has to gather its rows of the other's result. The
// maps that follow are no longer epilogues, so products that are alike in those too are left to
// `stack_products`.
#include <set>

#include "compute/dot.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "support/bytes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// The positions of the stages that compute one product: a single contraction, or the two stages of a sum of
/// blocks.
using ProductStages = std::vector<size_t>;

class Joiner {
 public:
  explicit Joiner(Graph& graph) : graph_(graph), readers_(find_readers(graph.stages)) {}

  void run() && {
    std::vector<std::vector<ProductStages>> families;
    BufferMap<std::vector<size_t>> families_by_operand;
    for (size_t i = 0; i < graph_.stages.size(); ++i) {
      const auto product = product_at(i);
      if (!product) continue;
      std::vector<size_t>& known = families_by_operand[match_contraction(graph_.stages[i])->left.buffer()];
      const auto is_kin = [&](size_t family) { return are_alike(families[family][0], *product); };
      if (const auto family = std::ranges::find_if(known, is_kin); family != known.end()) {
        families[*family].push_back(*product);
      } else {
        known.push_back(families.size());
        families.push_back({*product});
      }
    }
    std::erase_if(families, [&](const std::vector<ProductStages>& family) { return !gains(family); });
    for (const std::vector<ProductStages>& family : families) join(family);
    remove_dead_stages(graph_);
  }

 private:
  const Stage& last_of(const ProductStages& product) const { return graph_.stages[product.back()]; }
  int64_t width_of(const ProductStages& product) const {
    return last_of(product).axes.back().extent.as_int().value();
  }

  /// Whether it reads constants of its own only, each in whole panels of its columns.
  bool has_own_panels(const Stage& stage) const {
    const Axis& columns = stage.axes.back();
    return is_const(columns.extent) && std::ranges::all_of(stage.loads(), [&](const Expr& load) {
             const Buffer& tensor = load->buffer();
             if (!graph_.constants.contains(tensor)) return true;
             const int64_t width = tensor->panel_width.value_or(0);
             return width > 0 && readers_.at(tensor).size() == 1 &&
                    equal(load->operands[0], columns.var / width) &&
                    equal(tensor.shape()[0] * width, columns.extent);
           });
  }

  /// The product that starts at this stage, if it runs over an open number of tokens and can be joined.
  std::optional<ProductStages> product_at(size_t position) const {
    const Stage& stage = graph_.stages[position];
    const auto contraction =
        stage.is_symbolic() && stage.axes.size() <= 3 ? match_contraction(stage) : std::nullopt;
    if (!contraction || !contraction->window.empty() ||
        !graph_.constants.contains(contraction->right.buffer()) ||
        uses(contraction->left.value, stage.axes.back().var)) {
      return std::nullopt;
    }
    ProductStages product = {position};
    const std::vector<size_t>& next = readers_.at(stage.output());
    if (next.size() == 1 && match_sum_of_blocks(stage, graph_.stages[next[0]])) product.push_back(next[0]);
    const Buffer& result = last_of(product).output();
    const bool suits =
        !graph_.is_read_outside(result) &&
        std::ranges::all_of(product, [&](size_t i) { return has_own_panels(graph_.stages[i]); }) &&
        std::ranges::all_of(readers_.at(result), [&](size_t i) { return graph_.stages[i].is_definition(); });
    return suits ? std::optional(product) : std::nullopt;
  }

  /// Whether they differ only in their constants, and in how many columns those have.
  bool are_alike(const ProductStages& a, const ProductStages& b) const {
    BufferMap<Buffer> as_first;
    const auto agree = [&](size_t i, size_t j) {
      const Stage& first = graph_.stages[i];
      Stage other = graph_.stages[j];
      other.axes.back().extent = first.axes.back().extent;
      const auto pair = [&](const Buffer& own, const Buffer& theirs) {
        if (!graph_.constants.contains(own) || !graph_.constants.contains(theirs)) return true;
        as_first.emplace(theirs, own);
        return own.dtype() == theirs.dtype() &&
               equal(Shape(own.shape().begin() + 1, own.shape().end()),
                     Shape(theirs.shape().begin() + 1, theirs.shape().end()));
      };
      if (!equal(extents_of(first.all_axes()), extents_of(other.all_axes())) ||
          !std::ranges::equal(first.inputs(), other.inputs(), pair)) {
        return false;
      }
      as_first.emplace(other.output(), first.output());
      other.map_buffers(
          [&](const Buffer& tensor) { return as_first.contains(tensor) ? as_first.at(tensor) : tensor; });
      return equal(first.value(),
                   substitute(other.value(), pair_up(vars_of(other.all_axes()), vars_of(first.all_axes()))));
    };
    return std::ranges::equal(a, b, agree);
  }

  /// The first few maps that follow from a product.
  std::set<size_t> maps_after(const ProductStages& product) const {
    constexpr size_t kFewMaps = 8;
    std::set<size_t> found;
    for (std::set<size_t> waiting = {product.back()}; !waiting.empty() && found.size() < kFewMaps;) {
      for (const size_t reader :
           readers_.at(graph_.stages[waiting.extract(waiting.begin()).value()].output())) {
        if (graph_.stages[reader].is_map() && found.insert(reader).second) waiting.insert(reader);
      }
    }
    return found;
  }

  /// Whether the family needs this pass: its widths differ, or its results meet in one map.
  bool gains(const std::vector<ProductStages>& family) const {
    return std::ranges::any_of(std::span(family).subspan(1), [&](const ProductStages& other) {
      return width_of(other) != width_of(family[0]) || overlaps(maps_after(other), maps_after(family[0]));
    });
  }

  /// Returns the constants end to end, and removes the parts from the graph.
  Buffer join_constants(const std::vector<Buffer>& parts) {
    Expr panels = 0;
    for (const Buffer& part : parts) panels = panels + part.shape()[0];
    const Buffer whole =
        edited(clone(parts[0], parts[0].name()), [&](TensorNode& node) { node.shape[0] = panels; });
    const Array data(whole.dtype(), static_shape(whole.shape()).value());
    for (std::byte* end = data.data(); const Buffer& part : parts) {
      end = std::ranges::copy(bytes_of(graph_.constants.extract(part).mapped()), end).out;
    }
    graph_.constants.emplace(whole, data);
    return whole;
  }

  void join(const std::vector<ProductStages>& family) {
    const auto results = map(family, [&](const ProductStages& member) { return last_of(member).output(); });
    std::vector<int64_t> starts = {0};
    for (const ProductStages& member : family) starts.push_back(starts.back() + width_of(member));

    BufferMap<Buffer> joined;
    for (size_t step = 0; step < family[0].size(); ++step) {
      Stage& whole = graph_.stages[family[0][step]];
      const auto inputs =
          map(family, [&](const ProductStages& member) { return graph_.stages[member[step]].inputs(); });
      for (size_t i = 0; i < inputs[0].size(); ++i) {
        if (!graph_.constants.contains(inputs[0][i])) continue;
        joined.emplace(inputs[0][i], join_constants(map(inputs, [&](const auto& own) { return own[i]; })));
      }
      whole.axes.back().extent = int_constant(DType::I64, starts.back());
      joined.emplace(whole.output(), edited(clone(whole.output(), whole.output().name()),
                                            [&](TensorNode& node) { node.shape = extents_of(whole.axes); }));
      whole.map_buffers(
          [&](const Buffer& tensor) { return joined.contains(tensor) ? joined.at(tensor) : tensor; });
      for (const ProductStages& member : std::span(family).subspan(1)) {
        for (const std::string& origin : graph_.stages[member[step]].origins)
          append_unique(whole.origins, origin);
      }
    }
    for (size_t i = 0; i < family.size(); ++i) redirect(results[i], joined.at(results[0]), starts[i]);
  }

  void redirect(const Buffer& part, const Buffer& whole, int64_t start) {
    for (const size_t reader : readers_.at(part)) {
      graph_.stages[reader].rewrite_exprs([&](const Expr& node) {
        if (node->op != Op::Load || node->buffer() != part) return node;
        Indices at = node->operands;
        at.back() = at.back() + start;
        return whole(at);
      });
      graph_.stages[reader].simplify();
    }
  }

  Graph& graph_;
  const BufferMap<std::vector<size_t>> readers_;
};

}  // namespace

void join_products(Graph& graph) { Joiner(graph).run(); }

}  // namespace kiln
