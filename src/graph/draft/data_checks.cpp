// A check is settled in the first of these ways that applies:
//
// - The values are known when compiling, and the check becomes a condition on sizes.
// - The values' definition proves it, as a Clip's may, and the check disappears.
// - A small reduction leaves 0 or a faulty value, which the host reads when it next has to wait for the
//   device. In most models that is after the last launch. So no kernel needs a second result, and a CUDA
//   graph can still be replayed.
#include "graph/draft/data_checks.h"

#include <limits>

#include "arith/analyzer.h"
#include "graph/stage_tools.h"
#include "ops/check.h"
#include "support/containers.h"

namespace kiln {
namespace {

using Limits = std::numeric_limits<int64_t>;

struct Constraint {
  /// Whether an int64 value keeps the constraint.
  std::function<Expr(const Expr&)> allows;
  /// A value that breaks it, as a number other than 0.
  std::function<Expr(const Expr&)> as_fault;
  /// The message, given that number.
  std::function<Message(const Expr&)> explain;
};

/// The elements of a constant that are worth checking: its greatest, its least, and a zero if it has one.
std::vector<Expr> extremes_of(const Array& data) {
  if (data.size() == 0) return {};
  const auto at = [&](int64_t i) {
    return convert(read_scalar(data.dtype(), data.data() + i * size_of(data.dtype())), data.dtype(),
                   DType::I64)
        .bits;
  };
  int64_t least = at(0);
  int64_t greatest = least;
  bool has_zero = false;
  for (int64_t i = 0; i < data.size(); ++i) {
    const int64_t value = at(i);
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    has_zero |= value == 0;
  }
  return to_shape({greatest, least, has_zero ? 0 : least});
}

/// If the tensor is known when compiling, sizes that meet a constraint only if all of its elements do.
std::optional<std::vector<Expr>> known_values(GraphDraft& draft, const Tensor& values) {
  if (const Array* data = draft.fixed_data(values)) return extremes_of(*data);
  const auto elements = draft.elements(values);
  if (!elements || !std::ranges::all_of(*elements, is_size)) return std::nullopt;
  return map(*elements, [](const Expr& element) { return simplify(cast(DType::I64, element)); });
}

bool is_proved(GraphDraft& draft, const Tensor& values, const Constraint& constraint) {
  const auto axes = axes_over(values);
  const auto element = draft.unfold(values(vars_of(axes)));
  if (!element) return false;
  Analyzer analyzer(axes);
  Expr value = cast(DType::I64, *element);
  // Of data, only the range that a Clip or a Mod leaves can be known.
  if (!analyzer.is_tame(value)) {
    const Range range = analyzer.range(value);
    if (range.min < -ops::kFar || range.max > ops::kFar) return false;
    value = make_var("value");
    analyzer.bind(value, range.min, range.max - range.min + 1);
  }
  return analyzer.can_prove(constraint.allows(value));
}

/// A scalar that is 0, or else one of the faults. They are compared as unsigned, so a maximum finds any.
Tensor find_fault(const Tensor& values, const Constraint& constraint) {
  const auto fault_at = [&](const Indices& at) {
    const Expr value = cast(DType::I64, values(at));
    return cast(DType::U64, select(constraint.allows(value), 0, constraint.as_fault(value)));
  };
  const auto axes = map(values.shape(), [](const Expr& extent) { return reduce_axis(extent, "k"); });
  const auto greatest = [&](const Indices&) {
    return axes.empty() ? fault_at({}) : reduce_max(fault_at(axes), axes);
  };
  return ops::cast(compute({}, greatest, "fault"), DType::I64);
}

void enforce(GraphDraft& draft, const CheckedNode& node, const Tensor& given, const Constraint& constraint) {
  const auto requirement = [&](const Expr& condition, const Expr& fault) {
    const Message message = constraint.explain(simplify(fault));
    if (can_prove(~condition)) fail("{}", message.text());
    return Requirement{condition, Message("{}: {}", node.description, message)};
  };
  const Tensor values = draft.add({given}, node.label)[0];
  if (const auto known = known_values(draft, values)) {
    for (const Expr& value : *known)
      draft.require(requirement(constraint.allows(value), constraint.as_fault(value)));
  } else if (draft.is_unchecked(constraint.allows(cast(DType::I64, values(Indices(values.rank(), 0))))) &&
             !is_proved(draft, values, constraint)) {
    const Expr found = make_node(
        Op::Var, kIndex, {}, Variable{next_id(), node.label + "_fault", true, Limits::min(), Limits::max()});
    draft.require_of_data(draft.add({find_fault(values, constraint)}, node.label)[0], found,
                          requirement(found == 0, found));
  }
}

}  // namespace

void require_range(GraphDraft& draft, const CheckedNode& node, const Tensor& values, const Expr& low,
                   const Expr& high, std::string_view what) {
  const Expr may_fit = (high >= 0) | (element_count(values.shape()) == 0);
  const Message empty("{} is out of range: the axis is empty", what);
  if (can_prove(~may_fit)) fail("{}", empty.text());
  if (!can_prove(may_fit)) draft.require({may_fit, Message("{}: {}", node.description, empty)});
  const auto explain = [&](const Expr& value) {
    return Message("{} {} is outside the range {} to {}", what, value, low, high);
  };
  enforce(draft, node, values,
          {.allows = [&](const Expr& value) { return (low <= value) & (value <= high); },
           .as_fault = std::identity(),
           .explain = explain});
}

void require_divisor(GraphDraft& draft, const CheckedNode& node, const Tensor& divisor) {
  if (!is_integer(divisor.dtype())) return;
  enforce(
      draft, node, divisor,
      {.allows = [](const Expr& value) { return value != 0; },
       .as_fault = [](const Expr&) { return int_constant(DType::I64, 1); },
       .explain = [](const Expr&) { return Message("integer division by zero: the divisor holds a 0"); }});
}

}  // namespace kiln
