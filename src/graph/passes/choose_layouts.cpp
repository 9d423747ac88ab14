// Layout assignment. A tensor's layout is the order of its stage's axes, so a stage is laid out by permuting
// those, and its readers' indices to match. The axes along which the weights vary go last:
//
//   y[n, o, h, w] = sum of x[n, c, h + i, w + j] * f[o, c, i, j]      ->      y[n, h, w, o] = the same
//
// Every other stage follows its main input, so channels-last spreads through a network.

#include <numeric>
#include <ranges>

#include "arith/analyzer.h"
#include "arith/linear.h"
#include "compute/contraction.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "graph/stage_tools.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int64_t kFewestChannels = 16;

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

/// A load, and the one of its indices that ought to be last.
struct Channels {
  Expr load;
  size_t dimension;
  /// How many of the indices just before it move along with it.
  size_t companions = 0;
};

/// The last index that moves with one of the axes, is long enough to fill vectors, and suits.
std::optional<Channels> find_channels(const Expr& load, const std::vector<Axis>& axes,
                                      FunctionRef<bool(const Expr&)> suits) {
  for (size_t i = load->operands.size(); i-- > 0;) {
    const Expr& index = load->operands[i];
    const bool is_wide = load->buffer().shape()[i].as_int() >= kFewestChannels;
    if (is_wide && is_index(index) && uses_any(index, vars_of(axes)) && suits(index))
      return Channels{load, i};
  }
  return std::nullopt;
}

/// A convolution whose filter only a run knows. One of a single tap slides nowhere, and shows by a result
/// that has its channels ahead of several axes of places.
std::optional<Contraction> match_with_open_filter(const Stage& stage) {
  if (auto product = match_with_filter(stage)) return product;
  const auto product = match_contraction(stage);
  const bool is_pointwise = product && product->rows().size() == 1 && product->columns().size() > 1;
  return is_pointwise ? std::optional(product->swapped()) : std::nullopt;
}

/// A tile reads its rows along the product's steps. In the gradient of a weight the rows lie side by side
/// instead, and each step would take a few elements from a cache line of its own.
std::optional<Channels> find_longest_steps(const Contraction& product) {
  const Indices& indices = product.left.load->operands;
  const auto steps_along = [&](const Expr& index) {
    return is_index(index) ? typical_count(axes_used(index, product.steps())) : 1;
  };
  const auto backwards = indices | std::views::reverse;
  const auto longest = std::ranges::max_element(backwards, {}, steps_along);
  constexpr int64_t kFewestSteps = 4;
  if (longest == backwards.end() || steps_along(*longest) < kFewestSteps ||
      steps_along(indices.back()) >= kFewestChannels)
    return std::nullopt;
  const auto is_plain_row = [&](const Expr& index) {
    return steps_along(index) == 1 && uses_any(index, vars_of(product.rows()));
  };
  const auto companions = std::find_if(longest + 1, backwards.end(), is_plain_row) - longest - 1;
  return Channels{product.left.load, static_cast<size_t>(backwards.end() - longest - 1),
                  static_cast<size_t>(companions)};
}

/// The channels that the stage would like to find last in its input: those that a filter or wide weights run
/// along, or those that a pool takes from each place that it visits.
std::optional<Channels> channels_of(const Stage& stage, const BufferSet& foldable) {
  constexpr int64_t kWorthACopy = 128;
  if (const auto product = match_with_weights(stage, foldable)) {
    // One pass over the input must be little beside the products with each element.
    const int64_t uses_of_each = typical_count(concatenated(product->columns(), product->window));
    const bool is_dense = product->pattern() == Pattern::Contraction;
    if (is_dense ? uses_of_each < kWorthACopy || product->rows().size() < 2 : product->window.empty())
      return std::nullopt;
    const std::vector<Axis> shared =
        axes_used(product->right.value, is_dense ? product->depth : product->batch);
    return find_channels(product->left.load, shared, [](const Expr&) { return true; });
  }
  auto product = match_with_open_filter(stage);
  if (!product) product = match_contraction(stage);
  if (product && product->pattern() == Pattern::Contraction) {
    const bool is_worth_a_copy =
        typical_count(product->columns()) >= (product->window.empty() ? kWorthACopy / 2 : kFewestChannels) &&
        typical_count(product->rows()) >= kFewestChannels && std::ranges::none_of(product->batch, is_real);
    if (is_worth_a_copy || product->window.empty())
      return is_worth_a_copy ? find_longest_steps(*product) : std::nullopt;
  }
  for (const Expr& load : stage.is_map() ? std::vector<Expr>() : stage.loads()) {
    const auto moves = [&](const Expr& index) {
      const bool slides =
          uses_any(index, vars_of(stage.reduce_axes())) && uses_any(index, vars_of(stage.axes));
      return slides || (index->reads_memory && !stage.is_definition());
    };
    const std::vector<Expr> places = filter(load->operands, moves);
    if (places.size() < 2 || !moves(load->operands.back()) || foldable.contains(load->buffer())) continue;
    return find_channels(load, stage.axes,
                         [&](const Expr& index) { return index->op == Op::Var && !uses(places, index); });
  }
  return std::nullopt;
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Graph& graph) : graph_(graph), foldable_(find_foldable(graph)) {}

  void choose_all() {
    for (Stage& stage : graph_.stages) {
      follow_inputs(stage);
      lay_out(stage);
    }
  }

  /// Only the stages after a copy are laid out anew.
  void put_channels_last() {
    const BufferMap<std::vector<size_t>> readers = find_readers(graph_.stages);
    std::vector<Stage> stages;
    for (Stage stage : graph_.stages) {
      bool has_moved = follow_inputs(stage);
      const auto channels =
          is_padding(stage) ? channels_through(stage, readers) : channels_of(stage, foldable_);
      if (channels && !foldable_.contains(stage.output()) && !are_last(*channels)) {
        stages.push_back(copy_for(stage, *channels));
        has_moved = true;
      }
      if (has_moved) lay_out(stage);
      stages.push_back(std::move(stage));
    }
    graph_.stages = std::move(stages);
  }

 private:
  struct Layout {
    Buffer buffer;
    Order order;
  };

  /// Returns whether any of them has a new order.
  bool follow_inputs(Stage& stage) const {
    bool has_moved = false;
    stage.rewrite_exprs([&](const Expr& node) {
      const auto found = node->op == Op::Load ? layouts_.find(node->buffer()) : layouts_.end();
      if (found == layouts_.end()) return node;
      has_moved |= !std::ranges::is_sorted(found->second.order);
      return load(found->second.buffer, permuted(node->operands, found->second.order));
    });
    return has_moved;
  }

  static bool are_last(const Channels& channels) {
    const auto after = std::span(channels.load->buffer().shape()).subspan(channels.dimension + 1);
    return std::ranges::all_of(after, [](const Expr& extent) { return is_int(extent, 1); });
  }

  /// The channels that the padding's only reader wants last, as a dimension of the tensor that it pads.
  std::optional<Channels> channels_through(const Stage& padding,
                                           const BufferMap<std::vector<size_t>>& readers) const {
    const std::vector<size_t>& own = readers.at(padding.output());
    const auto wanted = own.size() == 1 ? channels_of(graph_.stages[own[0]], foldable_) : std::nullopt;
    if (!wanted || wanted->load->buffer() != padding.output()) return std::nullopt;
    const Expr& unpadded = padding.value()->operands[1];
    return find_channels(unpadded, {padding.axes[wanted->dimension]},
                         [](const Expr& index) { return index->op == Op::Var; });
  }

  /// Makes the stage read a copy, which it returns.
  static Stage copy_for(Stage& stage, const Channels& channels) {
    const Buffer source = channels.load->buffer();
    Order order(source.rank());
    std::iota(order.begin(), order.end(), 0);
    const auto moved = order.begin() + static_cast<ptrdiff_t>(channels.dimension);
    std::rotate(moved - static_cast<ptrdiff_t>(channels.companions), moved + 1, order.end());
    const auto axes = axes_over(source);
    Stage copy = tabulate("channels_last", source(vars_of(axes)), permuted(axes, order));
    copy.origins = stage.origins;
    stage.rewrite_exprs([&](const Expr& node) {
      return node->op == Op::Load && node->buffer() == source ? copy.output()(permuted(node->operands, order))
                                                              : node;
    });
    return copy;
  }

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
    if (!stage.is_definition() || foldable_.contains(stage.output())) return;
    auto weighted = match_with_weights(stage, foldable_);
    if (!weighted) weighted = match_with_open_filter(stage);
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

void choose_layouts(Graph& graph) { LayoutChooser(graph).choose_all(); }

void put_channels_last(Graph& graph) { LayoutChooser(graph).put_channels_last(); }

}  // namespace kiln
