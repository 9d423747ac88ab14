// Winograd's minimal filtering, F(m x m, 3 x 3): tiles of the input and the filters are moved to a basis
// in which the convolution is one matrix product for each of (m + 2)^2 points.
#include <array>

#include "arith/simplify.h"
#include "compute/pattern.h"
#include "graph/passes.h"
#include "graph/weights.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr int64_t kTaps = 3;

using Line = std::vector<Expr>;

/// The three transforms along one axis. Those of the data are factored, so that their sums are shared.
struct Basis {
  int64_t outputs;
  std::vector<std::array<double, kTaps>> filter;
  Line (*input)(const Line&);
  Line (*output)(const Line&);

  int64_t points() const { return outputs + kTaps - 1; }
};

/// Interpolation at 0, 1, -1 and infinity.
const Basis kTwoByTwo = {
    2,
    {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
    [](const Line& d) -> Line { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; },
    [](const Line& m) -> Line { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; },
};

/// The same with 2 and -2.
const Basis kFourByFour = {
    4,
    {{1.0 / 4, 0, 0},
     {-1.0 / 6, -1.0 / 6, -1.0 / 6},
     {-1.0 / 6, 1.0 / 6, -1.0 / 6},
     {1.0 / 24, 1.0 / 12, 1.0 / 6},
     {1.0 / 24, -1.0 / 12, 1.0 / 6},
     {0, 0, 1}},
    [](const Line& d) -> Line {
      const Expr even_at_1 = fma(d[2], -4.0, d[4]);
      const Expr odd_at_1 = fma(d[1], -4.0, d[3]);
      const Expr even_at_2 = d[4] - d[2];
      const Expr odd_at_2 = d[3] - d[1];
      return {
          fma(d[0] - d[2], 4.0, even_at_2), even_at_1 + odd_at_1,           even_at_1 - odd_at_1,
          fma(odd_at_2, 2.0, even_at_2),    fma(odd_at_2, -2.0, even_at_2), fma(odd_at_2, -4.0, d[5] - d[3])};
    },
    [](const Line& m) -> Line {
      const Expr even_at_1 = m[1] + m[2];
      const Expr odd_at_1 = m[1] - m[2];
      const Expr even_at_2 = m[3] + m[4];
      const Expr odd_at_2 = m[3] - m[4];
      return {m[0] + even_at_1 + even_at_2, fma(odd_at_2, 2.0, odd_at_1), fma(even_at_2, 4.0, even_at_1),
              fma(odd_at_2, 8.0, odd_at_1) + m[5]};
    },
};

/// One of the two directions in which the window slides.
struct Direction {
  Axis position;
  Axis tap;
  /// Which index of the data is `position + tap`.
  size_t dimension;
};

/// A float32 convolution with constant 3 x 3 filters and unit strides, channels last.
struct Convolution {
  WeightedSum sum;
  std::vector<Direction> directions;
  std::vector<Axis> batch;
  Axis inputs;
  Axis outputs;

  int64_t tiles(size_t direction, const Basis& basis) const {
    return ceil_div(directions[direction].position.extent.as_int().value(), basis.outputs);
  }
};

std::optional<Convolution> match_convolution(const Stage& stage, const BufferSet& foldable) {
  const auto sum = match_weighted_sum(stage, foldable);
  if (!sum || sum->data->op != Op::Load || sum->data.dtype() != DType::F32 || stage.reduce_axes.size() != 3 ||
      pattern_of(stage) != Pattern::Contraction) {
    return std::nullopt;
  }
  Convolution conv{.sum = *sum, .inputs = stage.reduce_axes[2], .outputs = stage.axes.back()};
  const Indices& indices = sum->data->operands;
  for (const Axis& axis : std::span(stage.axes).first(stage.axes.size() - 1)) {
    const Axis& tap = stage.reduce_axes[std::min<size_t>(conv.directions.size(), 1)];
    const size_t dimension = index_of(indices, simplify(axis.var + tap.var));
    if (dimension < indices.size() && is_const(axis.extent) && is_int(tap.extent, kTaps)) {
      conv.directions.push_back({axis, tap, dimension});
    } else {
      conv.batch.push_back(axis);
    }
  }
  const auto is_used_once = [&](const Expr& var) {
    return filter(indices, [&](const Expr& index) { return uses(index, var); }).size() == 1;
  };
  const auto is_plain = [&](const Direction& d) {
    return is_used_once(d.position.var) && is_used_once(d.tap.var);
  };
  const bool matches = conv.directions.size() == 2 && std::ranges::all_of(conv.directions, is_plain) &&
                       equal(indices.back(), conv.inputs.var) && !uses(indices, conv.outputs.var) &&
                       axes_used(sum->weight, stage.axes).size() == 1 &&
                       axes_used(sum->weight, stage.all_axes()).size() == 4 &&
                       uses(sum->weight, conv.outputs.var);
  return matches ? std::optional(conv) : std::nullopt;
}

/// The sides of the tiles, and 0 for the direct form, by the time that they take. Its unit is a multiply-add.
std::vector<int64_t> rank_tiles(const Convolution& conv, int64_t largest_tile) {
  constexpr double kWeightFromMemory = 20;
  constexpr double kTransformedElement = 24;
  const auto number = [](const Expr& extent) { return static_cast<double>(extent.as_int().value_or(1)); };
  const double inputs = number(conv.inputs.extent);
  const double outputs = number(conv.outputs.extent);
  const double images = number(element_count(extents_of(conv.batch)));
  const auto product = [&](double points, double rows) {
    return points * inputs * outputs * std::max(rows, kWeightFromMemory);
  };

  // Rounding errors grow severalfold, so a small gain is not worth having.
  const Expr pixels = conv.directions[0].position.extent * conv.directions[1].position.extent;
  std::vector<std::pair<double, int64_t>> ranking = {{0.85 * product(kTaps * kTaps, images * number(pixels)), 0}};
  for (const Basis* basis : {&kTwoByTwo, &kFourByFour}) {
    const auto points = static_cast<double>(basis->points() * basis->points());
    const double tiles = images * static_cast<double>(conv.tiles(0, *basis) * conv.tiles(1, *basis));
    const double time = product(points, tiles) + points * tiles * (inputs + outputs) * kTransformedElement;
    if (basis->outputs <= largest_tile) ranking.emplace_back(time, basis->outputs);
  }
  std::ranges::sort(ranking);
  return map(ranking, &std::pair<double, int64_t>::second);
}

/// `line[index]`, as selects that fold when the index's loop is unrolled.
Expr pick(const Line& line, const Expr& index) {
  Expr value = line.back();
  for (size_t i = line.size() - 1; i-- > 0;) value = select(index == i, line[i], value);
  return value;
}

class Rewriter {
 public:
  Rewriter(Graph& graph, std::vector<Stage>& stages, const Stage& original, const Convolution& conv,
           const Basis& basis)
      : graph_(graph), stages_(stages), original_(original), conv_(conv), basis_(basis) {
    for (size_t i = 0; i < 2; ++i) {
      points_[i] = {make_var(i == 0 ? "a" : "b"), basis.points()};
      tiles_[i] = {make_var("t" + name_of(conv.directions[i].position.var)), conv.tiles(i, basis)};
    }
  }

  void run() {
    const Expr inputs = transform_input(padded_input());
    const Expr filters = transform_filters();
    transform_output(add("winograd", inputs * filters, spread(conv_.outputs), {conv_.inputs}));
  }

 private:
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
    return concatenated(concatenated({points_[0], points_[1]}, conv_.batch),
                        {tiles_[0], tiles_[1], channels});
  }

  /// The axes of a tile that is transformed in one direction only.
  std::vector<Axis> halfway(const Axis& rows, const Axis& channels) const {
    return concatenated(conv_.batch, {tiles_[0], tiles_[1], rows, points_[1], channels});
  }

  Line line_along(const Expr& element, const Axis& point) const {
    Line line;
    for (int64_t i = 0; i < basis_.points(); ++i) line.push_back(substitute(element, {{point.var, i}}));
    return line;
  }

  /// The data, with zeros beyond it to fill the last tiles, as a function of a tile and a point in it.
  Expr padded_input() {
    Indices at = conv_.sum.data->operands;
    std::vector<Axis> axes = conv_.batch;
    Expr inside = true;
    Substitution in_tile;
    for (size_t i = 0; i < 2; ++i) {
      const Direction& direction = conv_.directions[i];
      const Axis& own =
          axes.emplace_back(Axis{direction.position.var, tiles_[i].extent * basis_.outputs + (kTaps - 1)});
      const Expr needed = direction.position.extent + (kTaps - 1);
      if (!equal(own.extent, needed)) inside = inside & (own.var < needed);
      at[direction.dimension] = own.var;
      in_tile.emplace(own.var, tiles_[i].var * basis_.outputs + points_[i].var);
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

  Expr transform_input(const Expr& tile) {
    const Expr rows = add("winograd_rows", pick(basis_.input(line_along(tile, points_[0])), points_[0].var),
                          halfway(points_[0], conv_.inputs));
    return add("winograd_input", pick(basis_.input(line_along(rows, points_[1])), points_[1].var),
               spread(conv_.inputs));
  }

  Expr transform_filters() {
    const Buffer matrix = make_buffer("basis", DType::F32, {basis_.points(), kTaps});
    const Array& values = graph_.constants[matrix] = Array(DType::F32, {basis_.points(), kTaps});
    float* next = values.values<float>().data();
    for (const auto& row : basis_.filter) {
      next = std::ranges::transform(row, next, [](double x) { return static_cast<float>(x); }).out;
    }

    const Axis& down = conv_.directions[0].tap;
    const Axis& across = conv_.directions[1].tap;
    const Expr taps = add("filters", conv_.sum.weight, {conv_.inputs, down, across, conv_.outputs});
    const Expr half = add("filters", taps * matrix(points_[0].var, down.var),
                          {conv_.inputs, points_[0], across, conv_.outputs}, {down});
    return add("filters", half * matrix(points_[1].var, across.var),
               {conv_.inputs, points_[0], points_[1], conv_.outputs}, {across});
  }

  void transform_output(const Expr& products) {
    const Axis row{make_var("row"), basis_.outputs};
    const Expr rows = add("winograd_rows", pick(basis_.output(line_along(products, points_[0])), row.var),
                          halfway(row, conv_.outputs));
    const Expr& y = conv_.directions[0].position.var;
    const Expr& x = conv_.directions[1].position.var;
    const Expr here = substitute(rows, {{tiles_[0].var, y / basis_.outputs},
                                        {tiles_[1].var, x / basis_.outputs},
                                        {row.var, y % basis_.outputs}});
    stages_.push_back({.outputs = original_.outputs,
                       .axes = original_.axes,
                       .values = {pick(basis_.output(line_along(here, points_[1])), x % basis_.outputs)},
                       .origins = original_.origins});
  }

  Graph& graph_;
  std::vector<Stage>& stages_;
  const Stage& original_;
  const Convolution& conv_;
  const Basis& basis_;
  std::array<Axis, 2> points_;
  std::array<Axis, 2> tiles_;
};

}  // namespace

void apply_winograd(Graph& graph, int64_t largest_tile,
                    FunctionRef<int64_t(const Stage&, const std::vector<int64_t>&)> choose) {
  const BufferSet foldable = find_foldable(graph);
  std::vector<Stage> stages;
  for (const Stage& stage : graph.stages) {
    const auto conv = match_convolution(stage, foldable);
    if (const int64_t tile = conv ? choose(stage, rank_tiles(*conv, largest_tile)) : 0; tile != 0) {
      Rewriter(graph, stages, stage, *conv, tile == kTwoByTwo.outputs ? kTwoByTwo : kFourByFour).run();
    } else {
      stages.push_back(stage);
    }
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
}

}  // namespace kiln
