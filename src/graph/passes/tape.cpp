#include "graph/passes/tape.h"

#include <cstring>

#include "arith/access.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

Scalar from_bits(DType dtype, const int64_t& bits) {
  return is_float(dtype) ? read_scalar(dtype, reinterpret_cast<const std::byte*>(&bits)) : Scalar{bits};
}

int64_t to_bits(DType dtype, Scalar value) {
  if (!is_float(dtype)) return value.bits;
  int64_t bits = 0;
  write_scalar(dtype, reinterpret_cast<std::byte*>(&bits), value);
  return bits;
}

}  // namespace

Tape::Tape(std::vector<Axis> outer_axes, std::vector<Axis> row_axes, const BufferMap<Array>& constants)
    : outer_axes_(std::move(outer_axes)),
      row_axes_(std::move(row_axes)),
      analyzer_(concatenated(outer_axes_, row_axes_)),
      constants_(constants) {}

const Tape::Row& Tape::add(const Expr& expr) {
  Step& step = step_for(expr);
  step.is_spread = true;
  return step.values;
}

Tape::Address Tape::add_address(const Buffer& buffer, const Indices& indices) {
  const Linear address = address_of(buffer, indices, analyzer_);
  const Linear offsets =
      address.select([&](const Term& term) { return uses_any(term.atom, vars_of(row_axes_)); });
  return {&add(offsets.expr()), step_for((address - offsets).expr()).values.data()};
}

Tape::Step& Tape::step_for(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return *found->second;
  Step step{.expr = expr, .varies = uses_any(expr, vars_of(row_axes_))};
  for (size_t i = 0; i < outer_axes_.size(); ++i) {
    if (uses(expr, outer_axes_[i].var)) step.loop = i + 1;
  }
  if (expr->op == Op::Load) {
    step.source = &constants_.at(expr->buffer());
    step.address = add_address(expr->buffer(), expr->operands);
  } else {
    for (const Expr& operand : expr->operands) {
      step.operands.push_back(step.varies ? &add(operand) : &step_for(operand).values);
    }
  }
  return *(known_[expr] = &steps_.emplace_back(std::move(step)));
}

void Tape::run(std::span<const int64_t> counters, size_t first_moved, int64_t count) {
  for (Step& step : steps_) {
    if (step.loop < first_moved) continue;
    const int64_t points = step.varies ? count : 1;
    switch (step.expr->op) {
      case Op::Const: step.values[0] = to_bits(step.expr.dtype(), step.expr->value()); break;
      case Op::Var: count_along(step, counters, points); break;
      case Op::Load: load(step, points); break;
      default: compute(step, points);
    }
    if (!step.varies && step.is_spread) std::fill_n(step.values.begin(), count, step.values[0]);
  }
}

void Tape::count_along(Step& step, std::span<const int64_t> counters, int64_t count) const {
  if (!step.varies) {
    step.values[0] = counters[step.loop];
    return;
  }
  const size_t axis = index_of(vars_of(row_axes_), step.expr);
  const std::vector<int64_t> extents = static_shape(extents_of(row_axes_)).value();
  const int64_t repeats = checked_product(std::span(extents).subspan(axis + 1));
  int64_t value = axis == 0 ? counters[0] : 0;
  for (int64_t i = 0; i < count; i += repeats) {
    std::fill_n(step.values.begin() + i, repeats, value);
    if (++value == extents[axis]) value = 0;
  }
}

void Tape::compute(Step& step, int64_t count) {
  const Expr& expr = step.expr;
  const DType to = expr.dtype();
  int64_t* const results = step.values.data();
  const int64_t* const a = step.operands.front()->data();
  const int64_t* const b = step.operands[step.operands.size() > 1 ? 1 : 0]->data();
  const int64_t* const c = step.operands.back()->data();
  const auto fill = [&](const auto& element) {
    with_bits_type(to, [&]<typename Bits>(Bits) {
      for (int64_t i = 0; i < count; ++i)
        results[i] = Bits(element(i));  // NOLINT(bugprone-signed-char-misuse)
    });
  };
  if (expr->op == Op::Bitcast) return fill([&](int64_t i) { return a[i]; });
  if (expr->op == Op::Select || expr->op == Op::IfThenElse)
    return fill([&](int64_t i) { return a[i] != 0 ? b[i] : c[i]; });

  // What packing and unpacking are made of. Anything else means what ir/scalar.cpp says.
  const DType from = expr->operands[0].dtype();
  const int64_t shifts = 8 * size_of(from) - 1;
  if (is_integer(from) && is_integer(to) && from != DType::U64) {
    switch (expr->op) {
      case Op::Cast: return fill([&](int64_t i) { return a[i]; });
      case Op::Add: return fill([&](int64_t i) { return wrapping_add(a[i], b[i]); });
      case Op::Mul: return fill([&](int64_t i) { return wrapping_mul(a[i], b[i]); });
      case Op::And: return fill([&](int64_t i) { return a[i] & b[i]; });
      case Op::Or: return fill([&](int64_t i) { return a[i] | b[i]; });
      case Op::Shl: return fill([&](int64_t i) { return static_cast<uint64_t>(a[i]) << (b[i] & shifts); });
      case Op::Shr: return fill([&](int64_t i) { return a[i] >> (b[i] & shifts); });
      default: break;
    }
  }
  if (expr->op == Op::Lt && is_signed(from)) return fill([&](int64_t i) { return a[i] < b[i]; });
  fill([&](int64_t i) {
    const std::array values = {from_bits(from, a[i]), from_bits(from, b[i]), from_bits(from, c[i])};
    return to_bits(to, expr->op == Op::Cast
                           ? convert(values[0], from, to)
                           : apply(expr->op, from, std::span(values).first(step.operands.size())));
  });
}

/// Both sides of a condition are computed, so an address may be out of bounds where it does not count.
void Tape::load(Step& step, int64_t count) {
  const auto size = static_cast<uint64_t>(step.source->size());
  const std::byte* const data = step.source->data();
  const int64_t start = *step.address.start;
  const int64_t* const offsets = step.address.offsets->data();
  int64_t* const results = step.values.data();
  with_bits_type(step.expr.dtype(), [&]<typename Bits>(Bits element) {
    for (int64_t i = 0; i < count; ++i) {
      const auto address = static_cast<uint64_t>(wrapping_add(start, offsets[i]));
      if (address < size) std::memcpy(&element, data + address * sizeof(Bits), sizeof(Bits));
      results[i] = element;  // NOLINT(bugprone-signed-char-misuse)
    }
  });
  if (step.expr.dtype() == DType::Bool) {
    for (int64_t& truth : std::span(results, count)) truth = truth != 0 ? 1 : 0;
  }
}

}  // namespace kiln
