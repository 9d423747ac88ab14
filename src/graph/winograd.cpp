// Winograd's minimal filtering: tiles of the input and the filters are moved to a basis in which the
// convolution is one matrix product for each point of a tile.
#include "arith/simplify.h"
#include "compute/pattern.h"
#include "graph/passes.h"
#include "graph/weights.h"
#include "graph/winograd_basis.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

using Line = WinogradBasis::Line;

constexpr size_t kMostDirections = 2;
/// A transform is unrolled along both sides of a tile.
constexpr int64_t kMostPoints = 9;

/// An axis along which the window slides.
struct Direction {
  Axis position;
  Axis tap;
  int64_t stride;
  /// Which index of the data is `position * stride + tap`.
  size_t dimension;

  int64_t taps() const { return tap.extent.as_int().value(); }
  int64_t tiles(int64_t side) const { return ceil_div(position.extent.as_int().value(), side); }
  WinogradBasis basis(int64_t side) const { return {side, taps(), stride}; }
};

/// A float32 convolution with constant filters, channels last.
struct Convolution {
  WeightedSum sum;
  /// The axes of the result before its channels.
  std::vector<Axis> places;
  std::vector<Direction> directions;
  Axis inputs;
  Axis outputs;
};

/// How many outputs a tile has in each direction. Empty for the direct form.
using Tile = std::vector<int64_t>;

std::optional<Direction> match_direction(const Axis& tap, const Convolution& conv) {
  const Indices& indices = conv.sum.data->operands;
  const auto is_used_once = [&](const Expr& var) {
    return filter(indices, [&](const Expr& index) { return uses(index, var); }).size() == 1;
  };
  if (!is_const(tap.extent) || !is_used_once(tap.var)) return std::nullopt;
  for (const Axis& axis : conv.places) {
    if (!is_const(axis.extent) || !is_used_once(axis.var)) continue;
    for (const int64_t stride : {1, 2}) {
      const size_t dimension = index_of(indices, simplify(axis.var * stride + tap.var));
      if (dimension < indices.size()) return Direction{axis, tap, stride, dimension};
    }
  }
  return std::nullopt;
}

std::optional<Convolution> match_convolution(const Stage& stage, const BufferSet& foldable) {
  const auto sum = match_weighted_sum(stage, foldable);
  const std::vector<Axis> summed = sum ? axes_used(sum->weight, stage.reduce_axes) : std::vector<Axis>();
  if (summed.empty() || sum->data->op != Op::Load || sum->data.dtype() != DType::F32 ||
      pattern_of(stage) != Pattern::Contraction) {
    return std::nullopt;
  }
  Convolution conv{.sum = *sum,
                   .places = {stage.axes.begin(), stage.axes.end() - 1},
                   .inputs = summed.back(),
                   .outputs = stage.axes.back()};
  for (const Axis& tap : stage.reduce_axes) {
    const bool is_idle = is_int(tap.extent, 1) && !uses(stage.values[0], tap.var);
    if (is_idle || equal(tap.var, conv.inputs.var)) continue;
    const auto direction = match_direction(tap, conv);
    if (!direction || direction->taps() < 2 || !uses(sum->weight, tap.var)) return std::nullopt;
    conv.directions.push_back(*direction);
  }
  const Indices& indices = sum->data->operands;
  const bool matches = !conv.directions.empty() && conv.directions.size() <= kMostDirections &&
                       equal(indices.back(), conv.inputs.var) && !uses(indices, conv.outputs.var) &&
                       axes_used(sum->weight, conv.places).empty() && uses(sum->weight, conv.outputs.var);
  return matches ? std::optional(conv) : std::nullopt;
}

bool is_three_by_three(const Convolution& conv) {
  const auto is_plain = [](const Direction& own) { return own.taps() == 3 && own.stride == 1; };
  return conv.directions.size() == 2 && std::ranges::all_of(conv.directions, is_plain);
}

/// In multiply-adds.
double time_of(const Convolution& conv, const Tile& tile) {
  constexpr double kWeightFromMemory = 16;
  constexpr double kTransformedElement = 18;
  // Rounding errors grow severalfold, so a small gain is not worth having.
  constexpr double kDirectDiscount = 0.85;
  const auto number = [](const Expr& extent) { return static_cast<double>(extent.as_int().value_or(1)); };
  double rows = 1;
  for (const Axis& axis : conv.places) rows *= number(axis.extent);
  double points = 1;
  for (size_t i = 0; i < conv.directions.size(); ++i) {
    const Direction& direction = conv.directions[i];
    const int64_t side = tile.empty() ? 1 : tile[i];
    points *= static_cast<double>(direction.basis(side).points());
    rows *= static_cast<double>(direction.tiles(side)) / number(direction.position.extent);
  }
  const double inputs = number(conv.inputs.extent);
  const double outputs = number(conv.outputs.extent);
  const double product = points * inputs * outputs * std::max(rows, kWeightFromMemory);
  if (tile.empty()) return kDirectDiscount * product;
  return product + points * rows * (inputs + outputs) * kTransformedElement;
}

/// The ways to compute it, the fastest first.
std::vector<Tile> rank_tiles(const Convolution& conv, const WinogradLimits& limits) {
  std::vector<Tile> tiles = {{}};
  if (!limits.takes_any_window && !is_three_by_three(conv)) return tiles;
  for (const Direction& direction : conv.directions) {
    std::vector<Tile> longer;
    for (int64_t side = 2; side <= limits.largest_side; ++side) {
      const WinogradBasis basis = direction.basis(side);
      if (!basis.is_accurate() || basis.points() > kMostPoints) break;
      for (const Tile& tile : tiles) longer.push_back(concatenated(tile, {side}));
    }
    tiles = std::move(longer);
  }
  tiles.emplace_back();
  std::ranges::sort(tiles, {}, [&](const Tile& tile) { return std::pair(time_of(conv, tile), tile); });
  // Tuning tries only the most promising, and always the direct form.
  constexpr size_t kMostOptions = 4;
  tiles.resize(std::min(tiles.size(), kMostOptions));
  append_unique(tiles, Tile());
  return tiles;
}

int64_t as_digits(const Tile& tile) {
  int64_t digits = 0;
  for (const int64_t side : tile) digits = 10 * digits + side;
  return digits;
}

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

class Rewriter {
 public:
  Rewriter(Graph& graph, std::vector<Stage>& stages, const Stage& original, const Convolution& conv,
           const Tile& tile)
      : graph_(graph), stages_(stages), original_(original), conv_(conv), tiles_(conv.places) {
    for (size_t i = 0; i < tile.size(); ++i) {
      const Direction& direction = conv.directions[i];
      const size_t place = index_of(vars_of(conv.places), direction.position.var);
      tiles_[place] = {make_var("t" + name_of(direction.position.var)), direction.tiles(tile[i])};
      sides_.push_back({direction, direction.basis(tile[i]), place});
      points_.push_back({make_var(i == 0 ? "a" : "b"), sides_[i].basis.points()});
    }
  }

  void run() {
    const Expr inputs = transform_input(padded_input());
    const Expr filters = transform_filters();
    transform_output(add("winograd", inputs * filters, spread(conv_.outputs), {conv_.inputs}));
  }

 private:
  struct Side : Direction {
    WinogradBasis basis;
    /// Where the direction is among the convolution's places.
    size_t place;
  };

  /// Adds a stage, and returns its element at the axes.
  Expr add(const std::string& name, const Expr& value, const std::vector<Axis>& axes,
           const std::vector<Axis>& summed = {}) {
    Stage stage = tabulate(name, value, concatenated(axes, summed));
    if (!summed.empty()) {
      stage.reduce_axes.assign(stage.axes.end() - std::ssize(summed), stage.axes.end());
      stage.axes.resize(axes.size());
      stage.outputs = {make_buffer(name, value.dtype(), extents_of(axes))};
      stage.reducer = simple_reducer(Op::Add, value.dtype());
    }
    stage.origins = original_.origins;
    return stages_.emplace_back(std::move(stage)).output()(vars_of(axes));
  }

  /// The axes of the matrix products' operands: a matrix of tiles by channels for each point.
  std::vector<Axis> spread(const Axis& channels) const {
    return concatenated(concatenated(points_, tiles_), {channels});
  }

  /// The axes of a tile that is transformed in the first of its two directions.
  std::vector<Axis> halfway(const Axis& rows, const Axis& channels) const {
    return concatenated(tiles_, {rows, points_[1], channels});
  }

  /// The data, with zeros beyond it to fill the last tiles, as a function of a tile and a point in it.
  Expr padded_input() {
    Indices at = conv_.sum.data->operands;
    std::vector<Axis> axes = conv_.places;
    Expr inside = true;
    Substitution in_tile;
    for (size_t i = 0; i < sides_.size(); ++i) {
      const Side& side = sides_[i];
      const Axis& tile = tiles_[side.place];
      const auto inputs_for = [&](const Expr& outputs) { return (outputs - 1) * side.stride + side.taps(); };
      Axis& own = axes[side.place];
      own.extent = inputs_for(tile.extent * side.basis.outputs);
      const Expr needed = inputs_for(side.position.extent);
      if (!equal(own.extent, needed)) inside = inside & (own.var < needed);
      at[side.dimension] = own.var;
      in_tile.emplace(own.var, tile.var * (side.basis.outputs * side.stride) + points_[i].var);
    }
    Expr element = conv_.sum.data->buffer()(at);
    if (is_true(inside)) return substitute(element, in_tile);

    const auto padding =
        std::ranges::find(stages_.rbegin(), stages_.rend(), element->buffer(), &Stage::output);
    if (padding != stages_.rend() && is_padding(*padding) &&
        equal(padding->values[0]->operands[2], constant(DType::F32, 0))) {
      const Substitution there = pair_up(vars_of(padding->axes), at);
      inside = inside & substitute(padding->values[0]->operands[0], there);
      element = substitute(padding->values[0]->operands[1], there);
    }
    return substitute(add("pad", if_then_else(inside, element, 0.0), concatenated(axes, {conv_.inputs})),
                      in_tile);
  }

  Expr transform_input(Expr tile) {
    const auto along = [&](size_t i) {
      return pick(sides_[i].basis.transform_input(line_along(tile, points_[i])), points_[i].var);
    };
    if (sides_.size() > 1) tile = add("winograd_rows", along(0), halfway(points_[0], conv_.inputs));
    return add("winograd_input", along(sides_.size() - 1), spread(conv_.inputs));
  }

  Buffer filter_matrix(const WinogradBasis& basis) {
    const Buffer matrix = make_buffer("basis", DType::F32, {basis.points(), basis.taps});
    const Array& values = graph_.constants[matrix] = Array(DType::F32, {basis.points(), basis.taps});
    float* next = values.values<float>().data();
    for (const auto& row : basis.filter_matrix()) {
      next = std::ranges::transform(row, next, [](double x) { return static_cast<float>(x); }).out;
    }
    return matrix;
  }

  Expr transform_filters() {
    std::vector<Axis> axes =
        concatenated(concatenated({conv_.inputs}, map(sides_, &Side::tap)), {conv_.outputs});
    Expr filters = add("filters", conv_.sum.weight, axes);
    for (size_t i = 0; i < sides_.size(); ++i) {
      const Axis tap = std::exchange(axes[1 + i], points_[i]);
      filters =
          add("filters", filters * filter_matrix(sides_[i].basis)(points_[i].var, tap.var), axes, {tap});
    }
    return filters;
  }

  void transform_output(Expr products) {
    const auto along = [&](size_t i, const Expr& output) {
      return pick(sides_[i].basis.transform_output(line_along(products, points_[i])), output);
    };
    const auto within_tile = [](const Side& side) { return side.position.var % side.basis.outputs; };
    Substitution here;
    for (const Side& side : sides_)
      here.emplace(tiles_[side.place].var, side.position.var / side.basis.outputs);
    if (sides_.size() > 1) {
      const Axis row{make_var("row"), sides_[0].basis.outputs};
      products = add("winograd_rows", along(0, row.var), halfway(row, conv_.outputs));
      here.emplace(row.var, within_tile(sides_[0]));
    }
    products = substitute(products, here);
    stages_.push_back({.outputs = original_.outputs,
                       .axes = original_.axes,
                       .values = {along(sides_.size() - 1, within_tile(sides_.back()))},
                       .origins = original_.origins});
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

}  // namespace

void apply_winograd(Graph& graph, const WinogradLimits& limits,
                    FunctionRef<int64_t(const Stage&, const std::vector<int64_t>&)> choose) {
  const BufferSet foldable = find_foldable(graph);
  std::vector<Stage> stages;
  for (const Stage& stage : graph.stages) {
    const auto conv = match_convolution(stage, foldable);
    const std::vector<Tile> tiles = conv ? rank_tiles(*conv, limits) : std::vector<Tile>(1);
    const int64_t chosen = tiles.size() > 1 ? choose(stage, map(tiles, as_digits)) : 0;
    const Tile& tile = *std::ranges::find(tiles, chosen, as_digits);
    if (tile.empty()) {
      stages.push_back(stage);
    } else {
      Rewriter(graph, stages, stage, *conv, tile).run();
    }
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
}

}  // namespace kiln
