// form-dots finds a few steps of a sum of narrow products in each lane of a vector, and makes them one `dot`,
// which is one instruction on most CPUs. For bfloat16 that may change rounding.
//
//   vector for n in range(16):
//     for j in range(4):
//       s[n] = s[n] + int32(x[j]) * int32(w[n * 4 + j])
//   =>
//   s[ramp(0, 1, 16)] = dot(x[ramp(0, 1, 4)], w[ramp(0, 1, 64)], s[ramp(0, 1, 16)])
#include "arith/access.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "lower/vectorize_loops.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int64_t kMostSteps = 4;
constexpr int64_t kMostLanes = 64;

/// The factors before they are widened, if the store adds their product to what is there.
std::optional<std::array<Expr, 2>> narrow_factors(const Store& store) {
  const Expr& value = store.value;
  const Expr total = load(store.buffer, store.indices);
  std::vector<Expr> factors;
  if (value->op == Op::Fma && value.dtype() == DType::F32 && equal(value->operands[2], total)) {
    factors = value->operands;
  } else if (value->op == Op::Add && value.dtype() == DType::I32 && equal(value->operands[0], total) &&
             value->operands[1]->op == Op::Mul) {
    factors = value->operands[1]->operands;
  }
  const auto is_widened = [&](const Expr& factor) {
    if (factor->op != Op::Cast || contains(buffers_read(Evaluate{factor}), store.buffer)) return false;
    const DType narrow = factor->operands[0].dtype();
    return is_float(value.dtype()) ? narrow == DType::BF16 : is_integer(narrow) && size_of(narrow) <= 2;
  };
  if (factors.empty() || value->type.lanes > 1 || !is_widened(factors[0]) || !is_widened(factors[1]))
    return std::nullopt;
  return std::array{factors[0]->operands[0], factors[1]->operands[0]};
}

class DotFormer {
 public:
  explicit DotFormer(const Function& function) : inputs_(function.inputs) {}

  Stmt run(const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>(); loop != nullptr && loop->kind == LoopKind::Vector) {
      return as_dot(*loop).value_or(stmt);
    }
    return map_children(stmt, analyzer_, [&](const Stmt& child) { return run(child); });
  }

 private:
  std::optional<Stmt> as_dot(const For& lanes) {
    const Guarded body(lanes.body);
    const auto* steps = body.body.as<For>();
    const auto* store = steps != nullptr ? steps->body.as<Store>() : nullptr;
    if (store == nullptr || store->mask.defined() || steps->kind != LoopKind::Serial ||
        !is_int(steps->start, 0) || lanes.start->reads_memory || lanes.var->type != kIndex ||
        steps->var->type != kIndex) {
      return std::nullopt;
    }
    const auto depth = static_cast<int>(std::min(steps->count.as_int().value_or(0), kMostSteps + 1));
    const auto width = static_cast<int>(std::min(lanes.count.as_int().value_or(0), kMostLanes + 1));
    auto factors = narrow_factors(*store);
    if (!factors || depth < 2 || depth > kMostSteps || width < 2 || width > kMostLanes ||
        uses(store->indices, steps->var) || !uses(store->indices, lanes.var) ||
        std::ranges::any_of(store->indices, [](const Expr& index) { return index->reads_memory; })) {
      return std::nullopt;
    }
    auto& [left, right] = *factors;
    if (uses(left, lanes.var)) std::swap(left, right);
    const Expr guard = all_of(body.conditions);
    const Expr first_guard = analyzer_.simplify(substitute(guard, {{lanes.var, lanes.start}}));
    if (uses(left, lanes.var) || !implies(lanes, guard, first_guard)) return std::nullopt;

    // The factors are named first, since a mask of the sums' lanes means nothing for theirs.
    const Expr shared = vectorized(left, steps->var, steps->start, depth);
    const Expr own = all_steps(right, guard, lanes, *steps);
    const auto across = [&](const Expr& expr) { return vectorized(expr, lanes.var, lanes.start, width); };
    const Indices element = map(
        store->indices, [&](const Expr& index) { return uses(index, lanes.var) ? across(index) : index; });
    const Expr sums = load(store->buffer, element);
    if (is_true(guard)) return Store{store->buffer, element, dot(shared, own, sums)};
    const Let named_left{make_var("left", shared->type), shared};
    const Let named_right{make_var("right", own->type), own};
    const Store masked{store->buffer, element, dot(named_left.var, named_right.var, sums), across(guard)};
    return guarded(first_guard, sequence({named_left, named_right, masked}));
  }

  bool implies(const For& lanes, const Expr& guard, const Expr& other) {
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bind(lanes);
    analyzer_.assume(guard);
    return analyzer_.can_prove(other);
  }

  /// The factor for each step of each lane.
  Expr all_steps(const Expr& factor, const Expr& guard, const For& lanes, const For& steps) {
    const Expr position = make_var("position");
    const Expr count = lanes.count * steps.count;
    const Substitution digits = {{lanes.var, lanes.start + position / steps.count},
                                 {steps.var, position % steps.count}};
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bind(position, 0, count);
    Expr value = analyzer_.simplify(substitute(factor, digits));
    // Panels are padded, so idle lanes can mostly read too, and few machines can mask bytes.
    const auto is_safe = [&](const Expr& load) {
      return contains(inputs_, load->buffer()) &&
             analyzer_.can_prove(is_in_bounds(load->buffer(), load->operands));
    };
    if (!is_true(guard) && !std::ranges::all_of(loads_of(value), is_safe)) {
      value =
          if_then_else(analyzer_.simplify(substitute(guard, digits)), value, int_constant(value.dtype(), 0));
    }
    return vectorized(value, position, int_constant(DType::I64, 0), static_cast<int>(count.as_int().value()));
  }

  std::vector<Buffer> inputs_;
  Analyzer analyzer_;
};

}  // namespace

Function form_dots(const Function& function) {
  return function.with_body(DotFormer(function).run(function.body));
}

}  // namespace kiln
