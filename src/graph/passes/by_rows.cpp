#include "graph/passes/by_rows.h"

#include <cstring>
#include <deque>

#include <numeric>
#include "arith/access.h"
#include "arith/typical.h"
#include "compute/contraction.h"
#include "lower/emulate_types.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/progress.h"

namespace kiln {
namespace {

constexpr int64_t kFewestPoints = 1 << 12;
constexpr int64_t kLongestRow = 256;

/// An integer's value, or the bits of a float.
using Row = std::array<int64_t, kLongestRow>;

Scalar from_bits(DType dtype, const int64_t& bits) {
  return is_float(dtype) ? read_scalar(dtype, reinterpret_cast<const std::byte*>(&bits)) : Scalar{bits};
}

int64_t to_bits(DType dtype, Scalar value) {
  if (!is_float(dtype)) return value.bits;
  int64_t bits = 0;
  write_scalar(dtype, reinterpret_cast<std::byte*>(&bits), value);
  return bits;
}

/// Calls `use` with a value of the integer type that has the bits of `dtype`.
void with_bits_type(DType dtype, const auto& use) {
  switch (size_of(dtype)) {
    case 1: return is_signed(dtype) ? use(int8_t{}) : use(uint8_t{});
    case 2: return is_signed(dtype) ? use(int16_t{}) : use(uint16_t{});
    case 4: return is_signed(dtype) ? use(int32_t{}) : use(uint32_t{});
    default: return use(int64_t{});
  }
}

/// The nodes of an expression in an order that can run, each with its row of values.
class Tape {
 public:
  Tape(const std::vector<Axis>& axes, const BufferMap<Array>& constants)
      : analyzer_(axes), along_(axes.back().var), constants_(constants) {
    for (const Axis& axis : axes) rows_.emplace(axis.var, &counters_.emplace_back());
  }

  const Row& add(const Expr& expr) {
    if (const auto known = rows_.find(expr); known != rows_.end()) return *known->second;
    Step step{.expr = expr, .varies = uses(expr, along_)};
    if (expr->op == Op::Load) {
      step.source = &constants_.at(expr->buffer());
      const Linear address = address_of(expr->buffer(), expr->operands, analyzer_);
      const auto stride = stride_along(address, along_);
      step.stride = stride && stride->is_constant() ? stride->constant() : 0;
      step.operands = {&add((address - Linear::of(along_) * step.stride).expr())};
    } else {
      step.operands = map(expr->operands, [&](const Expr& operand) { return &add(operand); });
    }
    if (is_const(expr)) step.values.fill(to_bits(expr.dtype(), expr->value()));
    return *(rows_[expr] = &steps_.emplace_back(std::move(step)).values);
  }

  /// For `count` points along the last axis, from `point` on.
  void run(const std::vector<int64_t>& point, int64_t count) {
    for (size_t i = 0; i + 1 < point.size(); ++i) {
      if (counters_[i][0] != point[i]) counters_[i].fill(point[i]);
    }
    std::iota(counters_.back().begin(), counters_.back().end(), point.back());
    for (Step& step : steps_) {
      if (is_const(step.expr)) continue;
      const int64_t before = step.values[0];
      compute(step, step.varies ? count : 1);
      if (!step.varies && step.values[0] != before) step.values.fill(step.values[0]);
    }
  }

 private:
  struct Step {
    Expr expr;
    bool varies;
    /// A load's one operand is its address, less `stride` times the last axis.
    std::vector<const Row*> operands;
    const Array* source = nullptr;
    int64_t stride = 0;
    Row values{};
  };

  void compute(Step& step, int64_t count) const {
    const Expr& expr = step.expr;
    const int64_t* const a = step.operands.front()->data();
    const int64_t* const b = step.operands[step.operands.size() > 1 ? 1 : 0]->data();
    const int64_t* const c = step.operands.back()->data();
    const auto fill = [&](const auto& element) {
      with_bits_type(expr.dtype(), [&]<typename Bits>(Bits) {
        for (int64_t i = 0; i < count; ++i)
          step.values[i] = Bits(element(i));  // NOLINT(bugprone-signed-char-misuse)
      });
    };
    if (expr->op == Op::Load) return load(step, count);
    if (expr->op == Op::Bitcast) return fill([&](int64_t i) { return a[i]; });
    if (expr->op == Op::Select || expr->op == Op::IfThenElse)
      return fill([&](int64_t i) { return a[i] != 0 ? b[i] : c[i]; });

    // What packing and unpacking are made of. Anything else means what ir/scalar.cpp says.
    const DType from = expr->operands[0].dtype();
    const int64_t shifts = 8 * size_of(from) - 1;
    if (is_integer(from) && is_integer(expr.dtype()) && from != DType::U64) {
      switch (expr->op) {
        case Op::Cast: return fill([&](int64_t i) { return a[i]; });
        case Op::Add: return fill([&](int64_t i) { return wrapping_add(a[i], b[i]); });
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
      return to_bits(expr.dtype(),
                     expr->op == Op::Cast
                         ? convert(values[0], from, expr.dtype())
                         : apply(expr->op, from, std::span(values).first(step.operands.size())));
    });
  }

  /// Both sides of a condition are computed, so an address may be out of bounds where it does not count.
  void load(Step& step, int64_t count) const {
    const int64_t size = step.source->size();
    const std::byte* const data = step.source->data();
    const Row& starts = *step.operands[0];
    const Row& along = counters_.back();
    with_bits_type(step.expr.dtype(), [&]<typename Bits>(Bits element) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t address = wrapping_add(starts[i], along[i] * step.stride);
        if (address >= 0 && address < size)
          std::memcpy(&element, data + address * sizeof(Bits), sizeof(Bits));
        step.values[i] = element;  // NOLINT(bugprone-signed-char-misuse)
      }
    });
    if (step.expr.dtype() == DType::Bool) {
      for (int64_t& truth : step.values) truth = truth != 0 ? 1 : 0;
    }
  }

  Analyzer analyzer_;
  Expr along_;
  const BufferMap<Array>& constants_;
  std::deque<Row> counters_;
  std::deque<Step> steps_;
  ExprMap<const Row*> rows_;
};

/// Moves on by a row, or says that there is none left.
bool advance(std::vector<int64_t>& point, const std::vector<int64_t>& extents) {
  for (size_t i = point.size(); i-- > 0;) {
    point[i] += i + 1 == point.size() ? kLongestRow : 1;
    if (point[i] < extents[i]) return true;
    point[i] = 0;
  }
  return false;
}

}  // namespace

std::optional<Array> evaluate_by_rows(const Stage& stage, const BufferMap<Array>& constants) {
  const DType dtype = stage.output().dtype();
  const bool sums =
      stage.is_reduction() && stage.reduction().reducer->simple_op() == Op::Add && dtype == DType::I32;
  std::vector<Axis> axes = stage.all_axes();
  if ((!stage.is_map() && !sums) || typical_count(axes) < kFewestPoints) return std::nullopt;

  // The row is the innermost axis that is long, or else the longest.
  const auto length = [](const Axis& axis) { return std::min<int64_t>(typical(axis.extent), 32); };
  const auto row = std::ranges::max_element(axes.rbegin(), axes.rend(), {}, length).base();
  std::rotate(row - 1, row, axes.end());

  Tape tape(axes, constants);
  const Row& values = tape.add(with_types_emulated(stage.value()));
  Analyzer analyzer(axes);
  const Linear address = address_of(stage.output(), vars_of(stage.axes), analyzer);
  const std::vector<int64_t> strides =
      map(axes, [&](const Axis& axis) { return address.coefficient(axis.var); });
  const std::vector<int64_t> extents = static_shape(extents_of(axes)).value();

  Array output(dtype, static_shape(stage.output().shape()).value());
  std::memset(output.data(), 0, output.byte_size());
  std::vector<int64_t> point(axes.size());
  for (bool has_row = true; has_row; has_row = advance(point, extents)) {
    check_in();
    const int64_t count = std::min(kLongestRow, extents.back() - point.back());
    tape.run(point, count);
    const int64_t start = std::inner_product(point.begin(), point.end(), strides.begin(), int64_t{0});
    with_bits_type(dtype, [&, stride = strides.back()]<typename Bits>(Bits) {
      Bits* const elements = reinterpret_cast<Bits*>(output.data()) + start;
      for (int64_t i = 0; i < count; ++i)
        elements[i * stride] = Bits(wrapping_add(elements[i * stride], values[i]));
    });
  }
  return output;
}

}  // namespace kiln
