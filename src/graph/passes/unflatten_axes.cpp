// Gives a reduction back the axes that a reshape has flattened, as in an exported group norm. Its indices
// then have no divisions, and the channels can be laid out last:
//
//   flat[n, g, k: 2 * h * w]     = x[n, g * 2 + k // w // h, k // w % h, k % w]
// ->
//   flat[n, g, c: 2, i: h, j: w] = x[n, g * 2 + c, i, j]
#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "compute/contraction.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// The extent of the last digit that the expression takes from the axis, if that divides it.
std::optional<Expr> last_radix(const Expr& value, const Axis& axis) {
  std::optional<Expr> radix;
  walk(value, [&](const Expr& node) {
    const bool is_digit =
        node->op == Op::FloorMod && equal(node->operands[0], axis.var) && is_size(node->operands[1]);
    if (!radix && is_digit && exact_quotient(axis.extent, node->operands[1])) radix = node->operands[1];
  });
  return radix;
}

class Unflattener {
 public:
  explicit Unflattener(Graph& graph) : graph_(graph), readers_(find_readers(graph.stages)) {}

  void run() {
    const BufferSet foldable = find_foldable(graph_);
    for (Stage& stage : graph_.stages) {
      if (std::ranges::any_of(stage.inputs(), [&](const Buffer& input) { return splits_.contains(input); })) {
        follow_inputs(stage);
      } else if (stage.is_map() && !foldable.contains(stage.output()) &&
                 !graph_.is_read_outside(stage.output())) {
        start_at(stage);
      }
    }
  }

 private:
  struct Split {
    Buffer buffer;
    size_t dimension;
    Shape digits;
  };

  bool is_reduced_along(const Buffer& tensor, size_t dimension) const {
    return std::ranges::any_of(readers_.at(tensor), [&](size_t position) {
      const Stage& reader = graph_.stages[position];
      return reader.is_reduction() && !match_contraction(reader) &&
             std::ranges::any_of(reader.loads(), [&](const Expr& load) {
               return load->buffer() == tensor &&
                      uses(vars_of(reader.reduce_axes()), load->operands[dimension]) &&
                      load->operands[dimension]->op == Op::Var;
             });
    });
  }

  void start_at(Stage& stage) {
    for (size_t i = 0; i < stage.axes.size(); ++i) {
      // The maps that read the view have taken it in by now.
      const bool is_known = index_of(wholes_, stage.axes[i].extent) < wholes_.size();
      if (!last_radix(stage.value(), stage.axes[i]) || !(is_known || is_reduced_along(stage.output(), i)))
        continue;
      if (!is_known) wholes_.push_back(stage.axes[i].extent);
      Shape digits;
      while (const auto radix = last_radix(stage.value(), stage.axes[i])) {
        digits.insert(digits.begin(), *radix);
        split_axis(stage, stage.axes, i, {exact_quotient(stage.axes[i].extent, *radix).value(), *radix});
        stage.simplify();
      }
      digits.insert(digits.begin(), stage.axes[i].extent);
      return split_outputs(stage, i, digits);
    }
  }

  static void split_axis(Stage& stage, std::vector<Axis>& axes, size_t place, const Shape& digits) {
    const Expr whole = axes[place].var;
    const auto parts =
        map(digits, [&](const Expr& extent) { return Axis{make_var(name_of(whole)), extent}; });
    axes.insert(axes.erase(axes.begin() + static_cast<ptrdiff_t>(place)), parts.begin(), parts.end());
    stage.map_exprs(
        [&](const Expr& value) { return substitute(value, {{whole, linearize(vars_of(parts), digits)}}); });
  }

  void split_outputs(Stage& stage, size_t dimension, const Shape& digits) {
    for (Buffer& output : stage.outputs) {
      output = edited(output, [&](TensorNode& node) { node.shape = extents_of(stage.axes); });
      splits_.emplace(output, Split{output, dimension, digits});
    }
  }

  /// The stage splits the first of its axes that runs along a whole split dimension.
  void follow_axis(Stage& stage) {
    for (const Expr& load : stage.loads()) {
      if (!splits_.contains(load->buffer())) continue;
      const Split split = splits_.at(load->buffer());
      const Expr& index = load->operands[split.dimension];
      const auto place_in = [&](const std::vector<Axis>& axes) {
        const size_t place = index_of(vars_of(axes), index);
        return place < axes.size() && equal(axes[place].extent, load->buffer().shape()[split.dimension])
                   ? std::optional(place)
                   : std::nullopt;
      };
      if (const auto place = place_in(stage.reduce_axes())) {
        return split_axis(stage, stage.reduction().axes, *place, split.digits);
      }
      const auto is_port = [&](const Buffer& output) { return graph_.is_read_outside(output); };
      if (const auto place = place_in(stage.axes); place && std::ranges::none_of(stage.outputs, is_port)) {
        split_axis(stage, stage.axes, *place, split.digits);
        return split_outputs(stage, *place, split.digits);
      }
    }
  }

  void follow_inputs(Stage& stage) {
    if (stage.is_definition()) follow_axis(stage);
    stage.rewrite_exprs([&](const Expr& node) {
      const auto found = node->op == Op::Load ? splits_.find(node->buffer()) : splits_.end();
      if (found == splits_.end()) return node;
      const auto& [buffer, dimension, digits] = found->second;
      Indices indices = node->operands;
      const Indices parts = delinearize(cast(DType::I64, indices[dimension]), digits);
      indices.insert(indices.erase(indices.begin() + static_cast<ptrdiff_t>(dimension)), parts.begin(),
                     parts.end());
      return load(buffer, indices);
    });
    stage.simplify();
  }

  Graph& graph_;
  const BufferMap<std::vector<size_t>> readers_;
  BufferMap<Split> splits_;
  /// The extents that have been split. Any other axis of such an extent is tried too, and a wrong guess only
  /// splits one more axis.
  Shape wholes_;
};

}  // namespace

void unflatten_axes(Graph& graph) { Unflattener(graph).run(); }

}  // namespace kiln
