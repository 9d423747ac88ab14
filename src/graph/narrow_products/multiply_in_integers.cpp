// Takes a product of two quantised operands in integers. With X and W the codes, and all sums in int32:
//
//   sum((X - x0) * xs * (W - w0) * ws) = (sum(X * W) - x0 * sum(W - w0) - w0 * sum(X)) * (xs * ws)
//
// An operand of the wrong sign for the instruction is moved by 128, together with its zero point. Padding is
// the code x0. Sums that wrap round cancel exactly, so only the result has to fit.
#include "arith/analyzer.h"
#include "arith/simplify.h"
#include "graph/narrow_products/dot_form.h"
#include "graph/narrow_products/levels.h"
#include "graph/narrow_products/passes.h"
#include "graph/narrow_products/rescaling.h"
#include "graph/passes/constant_evaluator.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

Expr int32(const Expr& value) { return cast(DType::I32, value); }

class IntegerProduct {
 public:
  static std::optional<IntegerProduct> match(const Stage& stage, const StageList& stages) {
    std::optional<Contraction> product = match_contraction(stage);
    if (!product || product->pattern() == Pattern::Reduction || stages.foldable().contains(stage.output())) {
      return std::nullopt;
    }
    if (is_reread(*product, product->right)) product = product->swapped();
    const Cells cells(*product);
    const auto left = match_levels(cells.value, stages);
    const auto right = left ? match_levels(product->right.value, stages) : std::nullopt;
    if (!right) return std::nullopt;
    IntegerProduct found(*product, cells, *left, *right);
    return found.is_exact() ? std::optional(std::move(found)) : std::nullopt;
  }

  /// The sums, as int32.
  Expr multiply(StageList& stages, const ConstantEvaluator& constants, std::span<const DotInstruction> dots) {
    const auto [dot, right_for_dot] = choose_dot(stages, constants, dots);
    const std::optional<Grouping> grouping =
        choose_grouping(stages, product_, cells_, dot, has_tiles_of(dot.left, dots));
    if (grouping) {
      left_ = left_.within(dot.left);
      right_ = right_for_dot;
    }
    right_.zero = as_one_number(right_.zero, stages, constants);
    const Expr left = read_left(stages, grouping);
    const Expr weight = int32(right_.code) - right_.zero;

    Expr sums;
    if (grouping) {
      sums = multiply_in_groups(stages, product_, left, cast(right_.type, right_.code), *grouping);
      if (!is_int(right_.zero, 0)) {
        sums = sums - stages.folded("zeros", right_.zero, stage().axes) * sum_left(stages, left);
      }
    } else {
      sums = stages.reduce(stage().output().name(), Op::Add, int32(left) * weight, stage().axes,
                           stage().reduce_axes());
    }
    if (is_int(left_.zero, 0)) return sums;
    const Expr weight_sums =
        stages.reduce("weight_sums", Op::Add, weight, axes_used(weight, stage().axes), stage().reduce_axes());
    return sums - stages.folded("offsets", left_.zero * weight_sums, stage().axes);
  }

  Expr scale() const { return left_.scale * right_.scale; }

 private:
  IntegerProduct(Contraction product, Cells cells, Levels left, Levels right)
      : product_(std::move(product)),
        cells_(std::move(cells)),
        left_(std::move(left)),
        right_(std::move(right)) {
    Analyzer analyzer(stage().all_axes());
    left_.zero = analyzer.simplify(cells_.in_product(left_.zero));
    left_.scale = analyzer.simplify(cells_.in_product(left_.scale));
    right_.zero = analyzer.simplify(right_.zero);
    right_.scale = analyzer.simplify(right_.scale);
  }

  /// The first instruction that can take the right operand, and the operand as it takes it.
  std::pair<DotInstruction, Levels> choose_dot(const StageList& stages, const ConstantEvaluator& constants,
                                               std::span<const DotInstruction> dots) const {
    for (const DotInstruction& dot : dots) {
      if (!is_integer(dot.right) || traits(dot.right).bits < traits(right_.type).bits) continue;
      if (dot.largest_right == 0) return {with_own_sign(dot, dots), right_.within(dot.right)};
      if (const auto small = right_up_to(dot.largest_right, stages, constants)) return {dot, *small};
    }
    KILN_UNREACHABLE();
  }

  /// A GPU has each instruction for either sign of the left operand, which then keeps its zero point.
  DotInstruction with_own_sign(const DotInstruction& dot, std::span<const DotInstruction> dots) const {
    const auto twin = std::ranges::find_if(dots, [&](const DotInstruction& other) {
      return other.left == left_.type && other.right == dot.right && other.depth == dot.depth &&
             other.rows == dot.rows && other.temporaries == dot.temporaries && other.largest_right == 0;
    });
    return twin == dots.end() ? dot : *twin;
  }

  const Stage& stage() const { return product_.stage; }

  /// Whether the identity above holds: scales and zero points must not change along the sum. A float result
  /// must also be proved to fit int32, which allows 33,025 steps at the full range of both bytes.
  bool is_exact() const {
    const auto takes_steps = [&](const Expr& part) { return uses_any(part, vars_of(stage().reduce_axes())); };
    if (!left_.reach() || !right_.reach() || !is_true(right_.inside) ||
        std::ranges::any_of(std::array{left_.zero, right_.zero, scale()}, takes_steps)) {
      return false;
    }
    const auto is_of_cells = [&](const Expr& part) {
      return std::ranges::all_of(variables_of(part), [&](const Expr& var) {
        return is_dim(var) || uses(vars_of(cells_.axes), var);
      });
    };
    if (!is_of_cells(left_.code) || !is_of_cells(left_.inside)) return false;
    // Padding needs one code that stands for zero, and a scale that can be read where it lies.
    if (!is_true(left_.inside) &&
        (!variables_of(left_.zero).empty() || !has_level_for_zero() || !is_scale_in_bounds())) {
      return false;
    }
    const DType dtype = stage().value().dtype();
    const int64_t most_steps = std::numeric_limits<int32_t>::max() / (*left_.reach() * *right_.reach());
    return dtype == DType::I32 ||
           (dtype == DType::F32 && can_prove(element_count(extents_of(stage().reduce_axes())) <= most_steps));
  }

  bool has_level_for_zero() const {
    const Expr& zero = left_.zero;
    return is_const(zero) ? equal(int32(cast(left_.type, zero)), zero)
                          : fits_in(zero->operands[0].dtype(), left_.type);
  }

  bool is_scale_in_bounds() const {
    Analyzer analyzer(stage().axes);
    return std::ranges::all_of(loads_of(left_.scale), [&](const Expr& load) {
      return analyzer.can_prove(is_in_bounds(load->buffer(), load->operands));
    });
  }

  /// The weights with codes from 0 to `largest`, if they lie that close together. Quantisers see to that when
  /// they are told to reduce the range.
  std::optional<Levels> right_up_to(int largest, const StageList& stages,
                                    const ConstantEvaluator& constants) const {
    if (right_.code->op != Op::Load || !stages.is_constant(right_.code)) return std::nullopt;
    const Levels bytes = right_.within(DType::U8);
    const Stage table =
        tabulate("codes", cast(DType::U8, bytes.code), axes_used(bytes.code, stage().all_axes()));
    if (table.is_symbolic()) return std::nullopt;
    const Array array = constants.evaluate(table);
    if (array.values<uint8_t>().empty()) return std::nullopt;
    const auto [least, most] = std::ranges::minmax(array.values<uint8_t>());
    return most - least <= largest ? std::optional(bytes.shifted(-least, DType::U8)) : std::nullopt;
  }

  /// Quantisers write a zero point for each channel although all are the same, and usually 0.
  Expr as_one_number(const Expr& zero, const StageList& stages, const ConstantEvaluator& constants) const {
    const Stage table = tabulate("zeros", zero, axes_used(zero, stage().axes));
    if (is_const(zero) || !stages.is_constant(zero) || table.is_symbolic()) return zero;
    const Array array = constants.evaluate(table);
    const auto zeros = array.values<int32_t>();
    const bool is_uniform = !zeros.empty() && std::ranges::count(zeros, zeros[0]) == std::ssize(zeros);
    return is_uniform ? int_constant(DType::I32, zeros[0]) : zero;
  }

  Expr read_left(StageList& stages, const std::optional<Grouping>& grouping) {
    const DType stored = grouping ? grouping->dot.left : left_.code.dtype();
    const Expr code = converted_at_source(stages, cast(stored, left_.code), cells_);
    cells_.value = if_then_else(left_.inside, code, cast(stored, left_.zero));
    return store_left(stages, product_, cells_, grouping);
  }

  /// Under a window each pixel's channels are added up first, so that no window does it again.
  Expr sum_left(StageList& stages, const Expr& left) const {
    Expr term = int32(left);
    std::vector<Axis> steps = stage().reduce_axes();
    Indices pixel = left->operands;
    const size_t channel = pixel.empty() ? steps.size() : index_of(vars_of(steps), pixel.back());
    if (channel < steps.size()) pixel.pop_back();
    if (is_reread(product_, product_.left) && channel < steps.size() && !uses(pixel, steps[channel].var)) {
      std::vector<Axis> pixels;
      for (size_t i = 0; i < pixel.size(); ++i) pixels.push_back({make_var("i"), left->buffer().shape()[i]});
      const Expr element = left->buffer()(concatenated(vars_of(pixels), {steps[channel].var}));
      term = stages.reduce("pixel_sums", Op::Add, int32(element), pixels, {steps[channel]})->buffer()(pixel);
      steps.erase(steps.begin() + static_cast<ptrdiff_t>(channel));
    }
    return stages.reduce("row_sums", Op::Add, term, axes_used(term, stage().axes), steps);
  }

  Contraction product_;
  Cells cells_;
  /// Its code and its condition are over the cells. All else is over the product's axes.
  Levels left_;
  Levels right_;
};

}  // namespace

void multiply_in_integers(Graph& graph, std::span<const DotInstruction> dots) {
  if (std::ranges::none_of(dots, is_integer, &DotInstruction::right)) return;
  StageList stages(graph);
  const ConstantEvaluator constants(graph);
  Rescaling rescaling(graph, stages);
  stages.rewrite_each([&](Stage& stage) {
    if (auto product = IntegerProduct::match(stage, stages)) {
      const Expr sums = product->multiply(stages, constants, dots);
      stage.body = Stage::Map{sums};
      if (is_float(stage.output().dtype())) rescaling.scale(stage, product->scale());
      stage.simplify();
    } else if (stage.is_map()) {
      rescaling.follow(stage);
    }
  });
}

}  // namespace kiln
