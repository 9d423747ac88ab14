#include <numeric>

#include "arith/linear.h"
#include "compute/contraction.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// For each dimension in memory, which of the tensor's own it is.
using Order = std::vector<size_t>;

template <typename Item>
std::vector<Item> permuted(const std::vector<Item>& items, const Order& order) {
  return map(order, [&](size_t i) { return items[i]; });
}

/// The axes in the order in which `load` finds them in memory. Those that it does not use keep their places.
Order following(const Expr& load, const std::vector<Axis>& axes) {
  Order order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::tuple<size_t, int64_t, size_t>> places;
  for (const size_t i : order) {
    const auto found =
        std::ranges::find_if(load->operands, [&](const Expr& index) { return uses(index, axes[i].var); });
    if (found == load->operands.end()) continue;
    const int64_t step = (*found)->type == kIndex ? Linear::of(*found).coefficient(axes[i].var) : 0;
    places.emplace_back(found - load->operands.begin(), -std::abs(step), i);
  }
  const Order slots = map(places, [](const auto& place) { return std::get<2>(place); });
  std::ranges::sort(places);
  for (size_t i = 0; i < slots.size(); ++i) order[slots[i]] = std::get<2>(places[i]);
  return order;
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Graph& graph) : graph_(graph), foldable_(find_foldable(graph)) {}

  void run() {
    for (Stage& stage : graph_.stages) {
      stage.rewrite_exprs([&](const Expr& node) {
        const auto found = node->op == Op::Load ? layouts_.find(node->buffer()) : layouts_.end();
        return found == layouts_.end()
                   ? node
                   : load(found->second.buffer, permuted(node->operands, found->second.order));
      });
      if (stage.is_definition() && !foldable_.contains(stage.output())) lay_out(stage);
    }
  }

 private:
  struct Layout {
    Buffer buffer;
    Order order;
  };

  /// The run-time input that has the most axes; a computed one, if there is a choice.
  Expr dominant_load(const Stage& stage) const {
    const auto loads =
        filter(stage.loads(), [&](const Expr& load) { return !foldable_.contains(load->buffer()); });
    if (loads.empty()) return {};
    return std::ranges::max(loads, {}, [&](const Expr& load) {
      return std::pair(axes_used(load, stage.all_axes()).size(), layouts_.contains(load->buffer()));
    });
  }

  void lay_out(Stage& stage) {
    auto weighted = match_with_weights(stage, foldable_);
    if (!weighted) weighted = match_with_filter(stage);
    // A product of two activations is as fast in the order that it has.
    if (!weighted && pattern_of(stage) == Pattern::Contraction) return;
    const Expr leader = weighted ? weighted->left.load : dominant_load(stage);
    if (!leader.defined()) return;

    if (stage.is_reduction()) {
      std::vector<Axis>& steps = stage.reduction().axes;
      steps = permuted(steps, following(leader, steps));
    }
    if (graph_.is_read_outside(stage.output())) return;

    Order order = following(leader, stage.axes);
    if (weighted) {
      const auto moves_weights = [&](size_t i) { return uses(weighted->right.value, stage.axes[i].var); };
      Order last = filter(order, moves_weights);
      std::ranges::sort(last);
      order = concatenated(filter(order, std::not_fn(moves_weights)), last);
    }
    stage.axes = permuted(stage.axes, order);
    for (Buffer& output : stage.outputs) {
      output = edited(output, [&](TensorNode& node) { node.shape = extents_of(stage.axes); });
      layouts_.emplace(output, Layout{output, order});
    }
  }

  Graph& graph_;
  BufferSet foldable_;
  BufferMap<Layout> layouts_;
};

}  // namespace

void choose_layouts(Graph& graph) { LayoutChooser(graph).run(); }

}  // namespace kiln
