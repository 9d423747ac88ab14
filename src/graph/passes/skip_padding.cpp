// A widely dilated filter on a small image sees mostly padding. Each tap then becomes a product of its own,
// over just the outputs for which it sees the image, and a map adds those up. As a side effect, an infinite
// weight no longer makes NaN of the padding.

#include "arith/analyzer.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int64_t kMaxTaps = 27;
/// Above this share of useful work, one product, or Winograd, is faster.
constexpr double kMostUseful = 0.5;
/// The multiply-adds that each further kernel must save.
constexpr double kWorthAKernel = 1e6;

/// One tap, and the box of outputs for which it reads no padding.
struct Tap {
  Substitution at;
  std::vector<Range> box;
  int64_t outputs = 1;
};

class Splitter {
 public:
  Splitter(const Contraction& conv, const Stage& padding) : stage_(conv.stage) {
    const Expr padded = padding.value_at(conv.left.load->operands);
    if (padded->op != Op::IfThenElse) return;
    inside_ = padded->operands[0];
    product_ = padded->operands[1] * conv.right.value;
    for (const Axis& axis : stage_.reduce_axes()) {
      (uses(inside_, axis.var) ? window_ : depth_).push_back(axis);
    }
  }

  /// The taps that see any of the image, the widest last; nothing if that would not pay.
  std::optional<std::vector<Tap>> find_taps() const {
    const int64_t count = element_count(extents_of(window_)).as_int().value();
    if (window_.empty() || count > kMaxTaps || is_int(element_count(extents_of(depth_)), 1)) {
      return std::nullopt;
    }
    std::vector<Tap> taps;
    double useful = 0;
    for (int64_t i = 0; i < count; ++i) {
      Tap tap{pair_up(vars_of(window_), delinearize(int_constant(DType::I64, i), extents_of(window_)))};
      const Expr inside = substitute(inside_, tap.at);
      Analyzer analyzer(stage_.axes);
      if (analyzer.prove(inside) == Proof::No) continue;
      analyzer.assume(inside);
      Analyzer in_box;
      for (const Axis& axis : stage_.axes) {
        const Range range = tap.box.emplace_back(analyzer.range(axis.var));
        in_box.bind(axis.var, range.min, range.max - range.min + 1);
        tap.outputs *= range.max - range.min + 1;
      }
      if (!in_box.can_prove(inside)) return std::nullopt;
      useful += static_cast<double>(tap.outputs);
      taps.push_back(std::move(tap));
    }
    const auto all = static_cast<double>(count * *element_count(extents_of(stage_.axes)).as_int());
    const double saved = (all - useful) * static_cast<double>(*element_count(extents_of(depth_)).as_int());
    if (taps.empty() || useful >= kMostUseful * all ||
        saved < kWorthAKernel * static_cast<double>(taps.size() - 1)) {
      return std::nullopt;
    }
    std::iter_swap(std::ranges::max_element(taps, {}, &Tap::outputs), taps.end() - 1);
    return taps;
  }

  void split(const std::vector<Tap>& taps, std::vector<Stage>& stages) const {
    Expr total;
    for (const Tap& tap : taps) {
      Stage part{.origins = stage_.origins};
      Substitution shifted = tap.at;
      Indices at;
      for (size_t i = 0; i < tap.box.size(); ++i) {
        const Expr& var = stage_.axes[i].var;
        part.axes.push_back({var, int_constant(DType::I64, tap.box[i].max - tap.box[i].min + 1)});
        shifted.emplace(var, var + tap.box[i].min);
        at.push_back(var - tap.box[i].min);
      }
      part.body = Stage::Reduction{depth_, {substitute(product_, shifted)}, stage_.reduction().reducer};
      part.simplify();
      part.outputs = {make_buffer(stage_.output().name(), product_.dtype(), extents_of(part.axes))};
      const Expr term =
          if_then_else(substitute(inside_, tap.at), part.output()(at), int_constant(product_.dtype(), 0));
      total = total.defined() ? total + term : term;
      stages.push_back(std::move(part));
    }
    stages.push_back({.outputs = stage_.outputs,
                      .axes = stage_.axes,
                      .body = Stage::Map{Analyzer(stage_.axes).simplify(total)},
                      .origins = stage_.origins});
  }

 private:
  const Stage& stage_;
  Expr inside_;
  Expr product_;
  /// The reduction axes that decide whether the data is padding, and the others.
  std::vector<Axis> window_;
  std::vector<Axis> depth_;
};

}  // namespace

void skip_padding(Graph& graph) {
  BufferMap<const Stage*> paddings;
  std::vector<Stage> stages;
  for (const Stage& stage : graph.stages) {
    if (is_padding(stage) && stage.value()->operands[2]->value().bits == 0 && !stage.is_symbolic()) {
      paddings.emplace(stage.output(), &stage);
    }
    const auto conv = stage.is_symbolic() ? std::nullopt : match_with_filter(stage);
    const bool reads_padding =
        conv && conv->left.value->op == Op::Load && paddings.contains(conv->left.buffer());
    if (reads_padding && conv->pattern() == Pattern::Contraction) {
      const Splitter splitter(*conv, *paddings.at(conv->left.buffer()));
      if (const auto taps = splitter.find_taps()) {
        splitter.split(*taps, stages);
        continue;
      }
    }
    stages.push_back(stage);
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
}

}  // namespace kiln
