// Overlapped tiling of a product and the window after it. Each strip has all the lines that its windows
// reach, so neighbouring strips both compute those that they share:
//
//   a[n, h, w, c] = product
//   b[n, h, w, c] = sum of a[n, h * 2 + k, ..]
//
// becomes
//
//   a[n, strip, line: 9, w, c]      = product at h = strip * 8 + line
//   strips[n, strip, line: 4, w, c] = sum of a[n, strip, line * 2 + k, ..]
//   b[n, h, w, c]                   = strips[n, h // 4, h % 4, w, c]
#include "graph/groups/chain_windows.h"

#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "compute/contraction.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// The dimensions of a picture are [image, line, column, channel].
constexpr size_t kRank = 4;
constexpr size_t kLine = 1;

/// A product with its epilogue, and a window with its padding and its own epilogue.
struct Chain {
  const Group& product;
  const Group& window;
  /// The positions of the two anchors in their groups.
  size_t product_at;
  size_t window_at;
  /// The window reads from line `h * stride` of the padded picture, `span` lines.
  int64_t stride;
  int64_t span;
  /// The lines of padding above the picture.
  int64_t above;

  const Buffer& picture() const { return product.results[0]; }
  const Stage& filter() const { return window.stages[window_at]; }
  int64_t lines_for(int64_t outputs) const { return (outputs - 1) * stride + span; }
};

std::optional<size_t> only_anchor(const Group& group, Pattern pattern) {
  const auto found = std::ranges::find_if_not(group.stages, &Stage::is_map);
  const bool fits = found != group.stages.end() && pattern_of(*found) == pattern &&
                    found->axes.size() == kRank && !found->output()->is_fallback &&
                    group.results.size() == 1 &&
                    std::all_of(found + 1, group.stages.end(), std::mem_fn(&Stage::is_map));
  return fits ? std::optional(found - group.stages.begin()) : std::nullopt;
}

/// The line at which the stage reads the tensor, if it has one load of it, which takes the stage's own image
/// and channel.
std::optional<Linear> line_read(const Stage& stage, const Buffer& tensor) {
  const auto loads = filter(stage.loads(), [&](const Expr& load) { return load->buffer() == tensor; });
  if (loads.size() != 1 || stage.axes.size() != kRank || tensor.rank() != kRank) return std::nullopt;
  const Indices& at = loads[0]->operands;
  const bool is_in_step =
      (equal(at[0], stage.axes[0].var) || (is_int(at[0], 0) && !is_real(stage.axes[0]))) &&
      equal(at.back(), stage.axes.back().var) && is_index(at[kLine]) &&
      equal(tensor.shape()[0], stage.axes[0].extent);
  return is_in_step ? std::optional(Linear::of(at[kLine])) : std::nullopt;
}

std::optional<Chain> match_chain(const Group& product, const Group& window) {
  const auto product_at = only_anchor(product, Pattern::Contraction);
  const auto window_at = only_anchor(window, Pattern::Window);
  if (!product_at || !window_at || *window_at > 1) return std::nullopt;
  const Contraction sums = match_contraction(product.stages[*product_at]).value();
  if (!sums.right.panel_width() || !equal(sums.right.value, sums.right.load) || sums.columns().size() != 1 ||
      sums.right.load.dtype() != DType::F32) {
    return std::nullopt;
  }
  for (size_t i = *product_at + 1; i < product.stages.size(); ++i) {
    const auto is_in_place = [&](const Stage& earlier) {
      return reads_in_place(product.stages[i], earlier.output());
    };
    if (!std::ranges::all_of(std::span(product.stages).first(i), is_in_place)) return std::nullopt;
  }
  Buffer source = product.results[0];
  const auto reads_source = [&](const Stage& stage) { return contains(stage.inputs(), source); };
  if (std::ranges::count_if(window.stages, reads_source) != 1) return std::nullopt;

  int64_t above = 0;
  if (const Stage& padding = window.stages[0]; *window_at == 1) {
    const auto line = is_padding(padding) ? line_read(padding, source) : std::nullopt;
    if (!line || !(*line - Linear::of(padding.axes[kLine].var)).is_constant()) return std::nullopt;
    above = -line->constant();
    source = padding.output();
  }
  const Stage& filter = window.stages[*window_at];
  const auto line = line_read(filter, source);
  if (!line || line->terms().size() != 2 || line->constant() != 0) return std::nullopt;
  const Axis& output = filter.axes[kLine];
  const int64_t stride = line->coefficient(output.var);
  Analyzer analyzer(filter.all_axes());
  const Linear tap = *line - Term{output.var, stride};
  const Range reach = analyzer.range(tap);
  const bool slides_down =
      stride > 0 && reach.min == 0 && reach.has_max() && !uses_any(tap.expr(), vars_of(filter.axes));
  // A strip's idle lines repeat a real one.
  if (!slides_down || !analyzer.can_prove(product.results[0].shape()[kLine] > 0)) return std::nullopt;
  return Chain{product, window, *product_at, *window_at, stride, reach.max + 1, above};
}

/// The lines of the window's result in one strip, if strips are worth the products that they repeat.
std::optional<int64_t> strip_height(const Chain& chain, int64_t cached_bytes) {
  constexpr int64_t kFewestStrips = 8;
  // Storing an element and fetching it again takes longer than this many multiply-adds.
  constexpr int64_t kTripToMemory = 16;
  const Shape& shape = chain.picture().shape();
  const int64_t line_bytes = typical(shape[2] * shape[3]) * size_of(chain.picture().dtype());
  // Threads share a picture, so one that barely outgrows a core's cache gains nothing, unless it may be
  // larger.
  const Expr bytes = line_bytes * shape[kLine];
  if (typical(bytes) <= cached_bytes || ample(bytes) <= 2 * cached_bytes) return std::nullopt;
  const int64_t outputs = typical(chain.filter().axes[kLine].extent);
  int64_t height =
      std::min((cached_bytes / 2 / line_bytes - chain.span) / chain.stride + 1, outputs / kFewestStrips);
  if (height < 1) return std::nullopt;
  height = ceil_div(outputs, ceil_div(outputs, height));
  const int64_t repeated = chain.lines_for(height) - height * chain.stride;
  const auto stages = std::span(chain.product.stages).subspan(chain.product_at);
  int64_t cost = typical_count(stages.front().reduce_axes());
  for (const Stage& epilogue : stages.subspan(1)) cost += cost_of(epilogue.value());
  return repeated * cost <= kTripToMemory * height * chain.stride ? std::optional(height) : std::nullopt;
}

class StripWriter {
 public:
  StripWriter(const Chain& chain, int64_t height)
      : chain_(chain),
        height_(height),
        count_(simplify(ceil_div(chain.filter().axes[kLine].extent, height))) {}

  Group run() {
    Group merged{.results = chain_.window.results};
    const std::vector<Stage>& before = chain_.product.stages;
    const Expr last = chain_.picture().shape()[kLine] - 1;
    for (size_t i = 0; i < before.size(); ++i) {
      const auto in_picture = [&](const Expr& padded) { return min(max(padded - chain_.above, 0), last); };
      merged.stages.push_back(i < chain_.product_at ? before[i] : with_halo(before[i], in_picture));
    }
    const std::vector<Stage>& after = chain_.window.stages;
    if (chain_.window_at == 1) merged.stages.push_back(with_halo(after[0], std::identity()));
    merged.stages.push_back(filter_in_strips());

    Stage whole = chain_.filter();
    Indices at = vars_of(whole.axes);
    at.insert(at.begin() + kLine + 1, at[kLine] % height_);
    at[kLine] = at[kLine] / height_;
    whole.body = Stage::Map{merged.stages.back().output()(at)};
    merged.stages.push_back(std::move(whole));
    append(merged.stages, std::span(after).subspan(chain_.window_at + 1));
    return merged;
  }

 private:
  /// `line_in_strip` says where a load of a tensor that is in strips reads, and `whole_line` what else the
  /// stage's line stands for.
  Stage in_strips(Stage stage, const Axis& strip, const Axis& line,
                  FunctionRef<Expr(const Expr&)> line_in_strip, const Expr& whole_line) {
    const Expr old = stage.axes[kLine].var;
    stage.rewrite_exprs([&](const Expr& node) {
      if (node->op != Op::Load || !strips_.contains(node->buffer())) return node;
      Indices at = node->operands;
      at[kLine] = line_in_strip(at[kLine]);
      at.insert(at.begin() + kLine, strip.var);
      return strips_.at(node->buffer())(at);
    });
    stage.map_exprs([&](const Expr& value) { return substitute(value, {{old, whole_line}}); });
    stage.axes[kLine] = line;
    stage.axes.insert(stage.axes.begin() + kLine, strip);
    const Buffer whole = stage.output();
    stage.outputs = {strips_[whole] = make_buffer(whole.name(), whole.dtype(), extents_of(stage.axes))};
    stage.simplify();
    return stage;
  }

  Stage with_halo(const Stage& stage, FunctionRef<Expr(const Expr&)> from_padded) {
    const Axis strip{make_var("strip"), count_};
    const Axis line{make_var("line"), int_constant(DType::I64, chain_.lines_for(height_))};
    return in_strips(
        stage, strip, line, [&](const Expr&) { return line.var; },
        from_padded(strip.var * (height_ * chain_.stride) + line.var));
  }

  Stage filter_in_strips() {
    const Axis strip{make_var("strip"), count_};
    const Axis line{make_var("line"), int_constant(DType::I64, height_)};
    const Axis& whole = chain_.filter().axes[kLine];
    return in_strips(
        chain_.filter(), strip, line,
        [&](const Expr& read) { return substitute(read, {{whole.var, line.var}}); },
        min(strip.var * height_ + line.var, whole.extent - 1));
  }

  const Chain& chain_;
  int64_t height_;
  Expr count_;
  BufferMap<Buffer> strips_;
};

}  // namespace

void chain_windows(std::vector<Group>& groups, const Graph& graph, int64_t cached_bytes) {
  BufferMap<std::vector<size_t>> readers;
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const Buffer& input : groups[i].inputs()) readers[input].push_back(i);
  }
  for (Group& product : groups) {
    if (product.results.size() != 1 || graph.is_read_outside(product.results[0])) continue;
    const std::vector<size_t>& own = readers[product.results[0]];
    const auto chain = own.size() == 1 ? match_chain(product, groups[own[0]]) : std::nullopt;
    if (const auto height = chain ? strip_height(*chain, cached_bytes) : std::nullopt) {
      groups[own[0]] = StripWriter(*chain, *height).run();
      product = {};
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.stages.empty(); });
}

}  // namespace kiln
