// Winograd's minimal filtering: tiles of the input and the filters are moved to a basis in which the
// convolution is one matrix product for each point of a tile.
//
// Its error follows the largest inputs of the whole tile, and not those of an output's own window, so beside
// an outlier or a hole it would break the bound of bound.h. Each run therefore measures each tile:
//
//   levels = for each pixel, the sums of |x| and of x^2 over the channels, weighed by the filters
//   unsafe = for each tile, sqrt(its sum of x^2) > ratio * its weakest window's sum of |x|, or is not finite
//   output = unsafe ? the direct convolution : Winograd's
//
// These are ordinary stages. The direct form is marked `is_fallback` and is computed in the tiles of the
// output transform, where the skip-unread pass leaves it out of the safe ones. An unsafe tile takes about
// five times as long as a safe one, and a file holds both forms of the filters.
#include <limits>

#include "compute/pattern.h"
#include "graph/passes/constant_evaluator.h"
#include "graph/passes/passes.h"
#include "graph/winograd/tiles.h"
#include "support/containers.h"
#include "support/parallel.h"

namespace kiln {
namespace {

using Line = WinogradBasis::Line;

/// `line[index]`, as selects that fold when the index's loop is unrolled.
Expr pick(const Line& line, const Expr& index) {
  Expr value = line.back();
  for (size_t i = line.size() - 1; i-- > 0;) value = select(index == i, line[i], value);
  return value;
}

Line line_along(const Expr& element, const Axis& point) {
  Line line;
  for (int64_t i = 0; i < point.extent.as_int(); ++i) line.push_back(substitute(element, {{point.var, i}}));
  return line;
}

/// Input channels, taps and output channels.
std::vector<Axis> filter_axes(const Convolution& conv) {
  return concatenated(concatenated({conv.inputs}, map(conv.directions, &Direction::tap)), {conv.outputs});
}

class Rewriter {
 public:
  Rewriter(Graph& graph, std::vector<Stage>& stages, const Stage& original, const Convolution& conv,
           const WinogradTile& tile)
      : graph_(graph), stages_(stages), original_(original), conv_(conv), tiles_(conv.places) {
    for (size_t i = 0; i < tile.size(); ++i) {
      const Direction& direction = conv.directions[i];
      const size_t place = index_of(vars_of(conv.places), direction.position.var);
      tiles_[place] = {make_var("t" + name_of(direction.position.var)), direction.tiles(tile[i])};
      sides_.push_back({direction, direction.basis(tile[i]), place});
      points_.push_back({make_var(i == 0 ? "a" : "b"), sides_[i].basis.points()});
    }
  }

  /// `weights` lie along `filter_axes`.
  void run(const Array& weights, const WinogradBound& bound) {
    const Expr filters = constant_along("filters", weights, filter_axes(conv_));
    const Padded data = padded_input();
    const Expr is_unsafe = guard(data, bound);
    const Expr inputs = transform_input(in_tile(stored(data), points_));
    const Expr products =
        add("winograd", inputs * transform_filters(filters), spread(conv_.outputs), {conv_.inputs});
    const Expr transformed = transform_output(products);
    const Expr direct = compute_directly(filters);
    stages_.push_back({.outputs = original_.outputs,
                       .axes = original_.axes,
                       .body = Stage::Map{if_then_else(of_own_tile(is_unsafe), direct, transformed)},
                       .origins = original_.origins});
  }

 private:
  struct Side : Direction {
    WinogradBasis basis;
    /// Where the direction is among the convolution's places.
    size_t place;
  };

  /// The data, with zeros beyond it to fill the last tiles. `axes` are the convolution's places, grown to
  /// count inputs.
  struct Padded {
    std::vector<Axis> axes;
    Expr inside;
    Expr element;
    /// The same as a load, if a tensor has it already.
    Expr ready;
  };

  /// Adds a stage, and returns its element at the axes.
  Expr add(const std::string& name, const Expr& value, const std::vector<Axis>& axes,
           const std::vector<Axis>& reduced = {}, Op op = Op::Add) {
    return add_all(name, {value}, axes, reduced,
                   reduced.empty() ? nullptr : simple_reducer(op, value.dtype()))[0];
  }

  std::vector<Expr> add_all(const std::string& name, const std::vector<Expr>& values,
                            const std::vector<Axis>& axes, const std::vector<Axis>& reduced,
                            ReducerPtr reducer) {
    const auto fresh = [](const Axis& axis) { return Axis{make_var(name_of(axis.var)), axis.extent}; };
    Stage stage{.axes = map(axes, fresh), .body = Stage::Map{values[0]}, .origins = original_.origins};
    if (!reduced.empty()) stage.body = Stage::Reduction{map(reduced, fresh), values, std::move(reducer)};
    const Substitution to_own = pair_up(vars_of(concatenated(axes, reduced)), vars_of(stage.all_axes()));
    stage.map_exprs([&](const Expr& value) { return substitute(value, to_own); });
    stage.outputs =
        map(values, [&](const Expr& value) { return make_buffer(name, value.dtype(), extents_of(axes)); });
    return map(stages_.emplace_back(std::move(stage)).outputs,
               [&](const Buffer& output) { return output(vars_of(axes)); });
  }

  Expr constant_along(const std::string& name, const Array& data, const std::vector<Axis>& axes) {
    const Buffer buffer = make_buffer(name, data.dtype(), extents_of(axes));
    graph_.constants.emplace(buffer, data);
    return buffer(vars_of(axes));
  }

  Expr constant_along(const std::string& name, const std::vector<double>& values,
                      const std::vector<Axis>& axes) {
    const Array data(DType::F32, static_shape(extents_of(axes)).value());
    std::ranges::transform(values, data.values<float>().data(),
                           [](double x) { return static_cast<float>(x); });
    return constant_along(name, data, axes);
  }

  /// From a function of the padded input's place to one of a tile, and of steps from its corner.
  Expr in_tile(const Expr& element, const std::vector<Axis>& steps) const {
    Substitution there;
    for (size_t i = 0; i < sides_.size(); ++i) {
      const Side& side = sides_[i];
      there.emplace(side.position.var,
                    tiles_[side.place].var * (side.basis.outputs * side.stride) + steps[i].var);
    }
    return substitute(element, there);
  }

  /// From a function of a tile to one of the outputs in it.
  Expr of_own_tile(const Expr& element) const {
    Substitution here;
    for (const Side& side : sides_) {
      here.emplace(tiles_[side.place].var, side.position.var / side.basis.outputs);
    }
    return substitute(element, here);
  }

  /// The stage behind the data, if that pads with zeros.
  std::optional<Stage> zero_padding() const {
    const auto stage =
        std::ranges::find(stages_.rbegin(), stages_.rend(), conv_.data->buffer(), &Stage::output);
    const bool pads = stage != stages_.rend() && is_padding(*stage) &&
                      equal(stage->value()->operands[2], constant(DType::F32, 0));
    return pads ? std::optional(*stage) : std::nullopt;
  }

  /// The axes of the matrix products' operands: a matrix of tiles by channels for each point.
  std::vector<Axis> spread(const Axis& channels) const {
    return concatenated(concatenated(points_, tiles_), {channels});
  }

  /// The axes of a tile that is transformed in the first of its two directions.
  std::vector<Axis> halfway(const Axis& rows, const Axis& channels) const {
    return concatenated(tiles_, {rows, points_[1], channels});
  }

  Padded padded_input() const {
    Indices at = conv_.data->operands;
    Padded data{conv_.places, true};
    for (const Side& side : sides_) {
      const auto inputs_for = [&](const Expr& outputs) {
        return simplify((outputs - 1) * side.stride + side.taps());
      };
      Axis& own = data.axes[side.place];
      own.extent = inputs_for(tiles_[side.place].extent * side.basis.outputs);
      const Expr needed = inputs_for(side.position.extent);
      if (!equal(own.extent, needed)) data.inside = data.inside & (own.var < needed);
      at[side.dimension] = own.var;
    }
    data.element = conv_.data->buffer()(at);
    if (is_true(data.inside)) data.ready = data.element;
    if (const auto padding = zero_padding()) {
      const Substitution there = pair_up(vars_of(padding->axes), at);
      data.inside = data.inside & substitute(padding->value()->operands[0], there);
      data.element = substitute(padding->value()->operands[1], there);
    }
    return data;
  }

  Expr stored(const Padded& data) {
    if (data.ready.defined()) return data.ready;
    return add("pad", if_then_else(data.inside, data.element, 0.0), concatenated(data.axes, {conv_.inputs}));
  }

  /// For each tile, whether its energy is too much for its weakest window.
  Expr guard(const Padded& data, const WinogradBound& bound) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const Expr size = abs(if_then_else(data.inside, data.element, 0.0));
    const Expr at_least = size * constant_along("least_weights", bound.least_by_channel(), {conv_.inputs});
    const Expr at_most = size * constant_along("most_weights", bound.most_by_channel(), {conv_.inputs});
    // A square may underflow, but only zeros may pass for zeros.
    const Expr square = fma(at_most, at_most, min(size, 0x1p-100));
    const auto add_pairs = [](const std::vector<Expr>& a, const std::vector<Expr>& b) {
      return std::vector{a[0] + b[0], a[1] + b[1]};
    };
    const Expr zero = constant(DType::F32, 0);
    const std::vector<Expr> sums = add_all("winograd_levels", {at_least, square}, data.axes, {conv_.inputs},
                                           make_reducer({zero, zero}, add_pairs));

    const std::vector<Axis> taps = map(conv_.directions, &Direction::tap);
    Substitution in_window;
    Substitution in_own_tile;
    std::vector<Axis> outputs;
    for (const Side& side : sides_) {
      in_window.emplace(side.position.var, side.position.var * side.stride + side.tap.var);
      const Expr& output = outputs.emplace_back(Axis{make_var("output"), side.basis.outputs}).var;
      const Expr position = tiles_[side.place].var * side.basis.outputs + output;
      in_own_tile.emplace(side.position.var, min(position, side.position.extent - 1));
    }
    // With the ratio among the weights, and not in their code, all layers share the guard's kernels.
    const double ratio = bound.largest_ratio(map(sides_, &Side::basis));
    const Expr tap_weight = constant_along(
        "tap_weights", map(bound.least_by_tap(), [&](double weight) { return weight * ratio; }), taps);
    const Expr window =
        add("winograd_windows", substitute(sums[0], in_window) * tap_weight, conv_.places, taps);
    const Expr energy = add("winograd_energy", in_tile(sums[1], points_), tiles_, points_);
    const Expr weakest = add("winograd_weakest", substitute(window, in_own_tile), tiles_, outputs, Op::Min);
    return add("winograd_unsafe", ~((energy <= weakest * weakest) & (energy < kInfinity)), tiles_);
  }

  /// The convolution as it was, with padding of its own to fuse with.
  Expr compute_directly(const Expr& filters) {
    Expr data = conv_.data;
    if (const auto padding = zero_padding()) {
      data = add("pad", padding->value(), padding->axes)->buffer()(data->operands);
    }
    add(original_.output().name(), data * filters, original_.axes, original_.reduce_axes());
    Buffer& result = stages_.back().outputs[0];
    result = edited(result, [](TensorNode& node) { node.is_fallback = true; });
    return result(vars_of(original_.axes));
  }

  Expr transform_input(Expr tile) {
    const auto along = [&](size_t i) {
      return pick(sides_[i].basis.transform_input(line_along(tile, points_[i])), points_[i].var);
    };
    if (sides_.size() > 1) tile = add("winograd_rows", along(0), halfway(points_[0], conv_.inputs));
    return add("winograd_input", along(sides_.size() - 1), spread(conv_.inputs));
  }

  Expr transform_filters(Expr filters) {
    std::vector<Axis> axes = filter_axes(conv_);
    for (size_t i = 0; i < sides_.size(); ++i) {
      const Axis tap = std::exchange(axes[1 + i], points_[i]);
      std::vector<double> matrix;
      for (const auto& row : sides_[i].basis.filter_matrix()) append(matrix, row);
      filters = add("filters", filters * constant_along("basis", matrix, {points_[i], tap}), axes, {tap});
    }
    return filters;
  }

  Expr transform_output(Expr products) {
    const auto along = [&](size_t i, const Expr& output) {
      return pick(sides_[i].basis.transform_output(line_along(products, points_[i])), output);
    };
    const auto within_tile = [](const Side& side) { return side.position.var % side.basis.outputs; };
    if (sides_.size() > 1) {
      const Axis row{make_var("row"), sides_[0].basis.outputs};
      products = add("winograd_rows", along(0, row.var), halfway(row, conv_.outputs));
      products = substitute(products, {{row.var, within_tile(sides_[0])}});
    }
    products = of_own_tile(products);
    return along(sides_.size() - 1, within_tile(sides_.back()));
  }

  Graph& graph_;
  std::vector<Stage>& stages_;
  const Stage& original_;
  const Convolution& conv_;
  std::vector<Side> sides_;
  std::vector<Axis> points_;
  /// The convolution's places, with tiles instead of positions.
  std::vector<Axis> tiles_;
};

using ChooseTile = FunctionRef<int64_t(const Stage&, const std::vector<int64_t>&)>;

/// A convolution that some tile would suit, with what its filters allow.
struct Candidate {
  Convolution conv;
  Array weights;
  WinogradBound bound;
  std::vector<WinogradTile> tiles;
};

std::optional<Candidate> examine(const Stage& stage, const ConstantEvaluator& constants,
                                 const BufferSet& foldable, const WinogradLimits& limits) {
  const auto conv = match_convolution(stage, foldable);
  const std::vector<WinogradTile> tiles = conv ? rank_tiles(*conv, limits) : std::vector<WinogradTile>();
  if (tiles.size() <= 1) return std::nullopt;
  const Array weights = constants.evaluate(tabulate("filters", conv->weight, filter_axes(*conv)));
  const WinogradBound bound(weights);
  return Candidate{*conv, weights, bound, shortlist(tiles, *conv, bound)};
}

}  // namespace

void apply_winograd(Graph& graph, const WinogradLimits& limits, ChooseTile choose) {
  const BufferSet foldable = find_foldable(graph);
  const ConstantEvaluator constants(graph);
  auto candidates = map_in_parallel(
      graph.stages.size(), [&](size_t i) { return examine(graph.stages[i], constants, foldable, limits); });

  std::vector<Stage> stages;
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    const Stage& stage = graph.stages[i];
    const std::optional<Candidate> found = std::exchange(candidates[i], std::nullopt);
    const int64_t chosen = found && found->tiles.size() > 1 ? choose(stage, map(found->tiles, as_digits)) : 0;
    if (chosen == 0) {
      stages.push_back(stage);
    } else {
      const WinogradTile& tile = *std::ranges::find(found->tiles, chosen, as_digits);
      Rewriter(graph, stages, stage, found->conv, tile).run(found->weights, found->bound);
    }
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
}

}  // namespace kiln
