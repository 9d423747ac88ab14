// Each int64 becomes the nearest int32. That is the same number where its range fits, and is all that a
// minimum, a maximum or a choice needs where it does not. Any other operation must fit, with its operands.
//
// A uint64 keeps its low half, if the rest only repeats that half's sign. That preserves the order, which is
// all that the checks of the data use the type for.
#include "targets/opencl/without_int64.h"

#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/opencl/value_range.h"

namespace kiln::opencl {
namespace {

bool is_wide(DType dtype) { return dtype == DType::I64 || dtype == DType::U64; }

DType narrow_type(DType dtype) {
  if (!is_wide(dtype)) return dtype;
  return dtype == DType::I64 ? DType::I32 : DType::U32;
}

Buffer narrow_buffer(const Buffer& buffer) {
  return edited(buffer, [](TensorNode& node) { node.dtype = narrow_type(node.dtype); });
}

bool is_parameter(const Buffer& buffer) { return buffer->scope == Scope::Global; }

[[noreturn]] void refuse(std::string_view reason, std::string_view remedy) {
  fail<UnsupportedError>(
      "{}, and the target has no 64-bit integers (int64=0)\n  hint: {}, or compile for cpu", reason, remedy);
}

[[noreturn]] void refuse_overflow() {
  refuse("it computes an integer that may not fit in 32 bits", "fix or bound any named dimension with --dim");
}

void require_fit(Range range) {
  const Range whole = range_of(DType::I32);
  if (range.min < whole.min || range.max > whole.max) refuse_overflow();
}

Expr constant_like(const Expr& like, int64_t value) {
  const Expr scalar = int_constant(like.dtype(), value);
  return like->type.lanes == 1 ? scalar : broadcast(scalar, like->type.lanes);
}

/// The conjuncts that read no memory, and so stay true whatever the branch stores.
Expr lasting_part(const Expr& condition) {
  return all_of(filter(conjuncts(condition), [](const Expr& test) { return !test->reads_memory; }));
}

class Narrower {
 public:
  Stmt run(const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) {
      if (!let->value.defined()) return Let{define(let->var, range_of(let->var.dtype()))};
      const Value value = narrow(let->value);
      return Let{define(let->var, value.range), value.expr};
    }
    if (const auto* loop = stmt.as<For>()) return narrow_loop(*loop);
    if (const auto* store = stmt.as<Store>()) return narrow_store(*store);
    if (const auto* alloc = stmt.as<Alloc>()) return Alloc{narrow_buffer(alloc->buffer)};
    if (const auto* branch = stmt.as<If>()) {
      const Expr condition = narrow(branch->condition).expr;
      const Stmt then = assuming(lasting_part(branch->condition), [&] { return run_inside(branch->then); });
      return If{condition, then, run_inside(branch->otherwise)};
    }
    if (stmt.as<Sequence>() == nullptr) return stmt;
    return sequence(map(statements_of(stmt), [&](const Stmt& part) { return run(part); }));
  }

 private:
  struct Value {
    Expr expr;
    /// Of the original.
    Range range;
  };

  /// Another scope may define the same variables with other values.
  Stmt run_inside(const Stmt& body) {
    const size_t visited = visited_.size();
    Stmt result = run(body);
    forget_since(visited);
    return result;
  }

  void forget_since(size_t visited) {
    for (; visited_.size() > visited; visited_.pop_back()) known_.erase(visited_.back());
  }

  Expr define(const Expr& var, Range range) {
    const Type type{narrow_type(var.dtype()), var->type.lanes};
    return (known_[var] = {is_wide(var.dtype()) ? make_var(name_of(var), type) : var, range}).expr;
  }

  Stmt narrow_loop(For loop) {
    const Value start = exactly(loop.start);
    const Value count = exactly(loop.count);
    const Range end = start.range + count.range;
    if (is_wide(loop.var.dtype())) require_fit(end);
    loop.start = start.expr;
    loop.count = count.expr;
    loop.var = define(loop.var, {start.range.min, std::max(start.range.min, end.max - 1)});
    loop.body = run_inside(loop.body);
    return loop;
  }

  Stmt narrow_store(const Store& store) {
    const Indices indices = map(store.indices, [&](const Expr& index) { return exactly(index).expr; });
    const Expr mask = store.mask.defined() ? narrow(store.mask).expr : Expr();
    const Expr value = exactly(store.value).expr;
    const Buffer buffer = narrow_buffer(store.buffer);
    if (!is_wide(store.buffer.dtype()) || !is_parameter(buffer)) return Store{buffer, indices, value, mask};

    // The host reads these, so each is written as its two halves.
    const Expr low = indices[0] + indices[0];
    const Expr signed_value = cast(DType::I32, value);
    const Expr sign = cast(value.dtype(), make(Op::Shr, {signed_value, constant_like(signed_value, 31)}));
    return sequence(
        {Store{buffer, {low}, value, mask}, Store{buffer, {low + constant_like(low, 1)}, sign, mask}});
  }

  /// Like `narrow`, but refuses a value that would be clamped.
  Value exactly(const Expr& expr) {
    Value value = narrow(expr);
    if (is_wide(expr.dtype())) require_fit(value.range);
    return value;
  }

  Value narrow(const Expr& node) {
    const Value value = known_.contains(node) ? known_.at(node) : narrow_afresh(node);
    if (known_.emplace(node, value).second) visited_.push_back(node);
    return value;
  }

  Value narrow_afresh(const Expr& node) {
    const DType dtype = node.dtype();
    const bool chooses = node->op == Op::Select || node->op == Op::IfThenElse;
    const bool picks = chooses || node->op == Op::Min || node->op == Op::Max || node->op == Op::Broadcast;
    std::vector<Expr> operands;
    std::vector<Range> ranges;
    for (const Expr& operand : node->operands) {
      const auto visit = [&] { return picks ? narrow(operand) : exactly(operand); };
      const Value value = chooses && operands.size() == 1 ? assuming(node->operands[0], visit) : visit();
      operands.push_back(value.expr);
      ranges.push_back(value.range);
    }
    if (node->op == Op::Load) return narrow_load(node->buffer(), operands);

    const Range range = range_of(node, ranges);
    const DType from = operands.empty() ? dtype : node->operands[0].dtype();
    const bool saturates = picks || node->op == Op::Const || (node->op == Op::Cast && is_float(from));
    if (dtype == DType::U64 || (dtype == DType::I64 && !saturates)) require_fit(range);
    if (dtype == DType::U64 && node->op == Op::Cast && is_float(from)) refuse_overflow();
    if (from == DType::U64 && node->op == Op::Cast && is_float(dtype) && ranges[0].min < 0) refuse_overflow();
    if (node->op == Op::Bitcast && is_wide(from)) refuse_overflow();

    if (node->op == Op::Const && is_wide(dtype)) {
      const Range whole = range_of(DType::I32);
      const int64_t nearest = std::clamp(node->value().bits, whole.min, whole.max);
      return {make_const(narrow_type(dtype), Scalar::integer(narrow_type(dtype), nearest)), range};
    }
    if (operands.empty()) return {is_wide(dtype) ? cast(narrow_type(dtype), node) : node, range};
    if (node->op == Op::Cast) return {cast(narrow_type(dtype), operands[0]), range};
    return {with_operands(node, operands), range};
  }

  static Value narrow_load(const Buffer& buffer, const Indices& indices) {
    if (!is_wide(buffer.dtype())) return {load(buffer, indices), range_of(buffer.dtype())};
    if (is_parameter(buffer)) {
      refuse(fmt::format("it reads '{}', which is {}", buffer.name(), to_string(buffer.dtype())),
             "give the model int32 there");
    }
    // Every store to it fits.
    return {load(narrow_buffer(buffer), indices), range_of(DType::I32)};
  }

  /// Calls `visit` with the ranges that the comparisons in a condition leave their sides.
  template <typename Visit>
  std::invoke_result_t<Visit> assuming(const Expr& condition, const Visit& visit) {
    std::vector<std::pair<Expr, Range>> earlier;
    const auto restrict = [&](const Expr& side, Range limits) {
      Range& range = known_.at(side).range;
      const Range both = intersect(range, limits);
      if (both.min <= both.max && !is_const(side)) earlier.emplace_back(side, std::exchange(range, both));
    };
    for (const Expr& test : conjuncts(condition)) {
      if ((test->op != Op::Lt && test->op != Op::Le) || !is_signed(test->operands[0].dtype())) continue;
      const int64_t gap = test->op == Op::Lt ? 1 : 0;
      const Range left = narrow(test->operands[0]).range;
      const Range right = narrow(test->operands[1]).range;
      restrict(test->operands[0], {.max = right.max - gap});
      restrict(test->operands[1], {.min = left.min + gap});
    }
    const size_t visited = visited_.size();
    auto result = visit();
    // What has been worked out meanwhile may hold only there.
    if (!earlier.empty()) forget_since(visited);
    for (; !earlier.empty(); earlier.pop_back())
      known_.at(earlier.back().first).range = earlier.back().second;
    return result;
  }

  /// The variables, and the nodes that have been visited.
  ExprMap<Value> known_;
  std::vector<Expr> visited_;
};

}  // namespace

Function without_int64(const Function& kernel) {
  return {kernel.name, map(kernel.inputs, narrow_buffer), map(kernel.outputs, narrow_buffer),
          Narrower().run(kernel.body)};
}

}  // namespace kiln::opencl
