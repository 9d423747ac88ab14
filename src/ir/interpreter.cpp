#include "ir/interpreter.h"

#include <array>

#include "ir/checked_memory.h"
#include "ir/intrinsic.h"
#include "ir/printer.h"
#include "ir/reduction.h"
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/progress.h"

namespace kiln {
namespace {

/// Vectors are evaluated a lane at a time, which gives masks and lazy choices their meaning for free.
class Interpreter {
 public:
  explicit Interpreter(Checks checks) : memory_(checks) {}

  std::vector<Array> run(const Function& function, const std::vector<Array>& inputs,
                         const ExprMap<int64_t>& dims) {
    if (inputs.size() != function.inputs.size()) {
      fail("'{}' takes {} inputs, but is given {}", function.name, function.inputs.size(), inputs.size());
    }
    for (const Expr& size : dims_of(function)) bind(size, {find_dim(size, function, inputs, dims)});
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Buffer& buffer = function.inputs[i];
      if (inputs[i].dtype() != buffer.dtype() || inputs[i].shape() != shape_of(buffer)) {
        fail("the input '{}' must be {}{}, not {}[{}]", buffer.name(), to_string(buffer.dtype()),
             to_string(buffer.shape()), to_string(inputs[i].dtype()), fmt::join(inputs[i].shape(), ", "));
      }
      memory_.add_input(buffer, inputs[i]);
    }
    for (const Buffer& output : function.outputs) memory_.allocate(output, shape_of(output));
    scoped(separate_inits(function.body));
    return map(function.outputs, [&](const Buffer& output) { return memory_.take_output(output); });
  }

 private:
  static constexpr int64_t kIterationsPerCheckIn = 4096;

  struct Binding {
    int64_t id;
    int lane;
    Scalar value;
  };

  static int64_t find_dim(const Expr& size, const Function& function, const std::vector<Array>& inputs,
                          const ExprMap<int64_t>& dims) {
    std::optional<int64_t> value;
    if (dims.contains(size)) value = dims.at(size);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = function.inputs[i].shape();
      for (size_t axis = 0; axis < std::min(shape.size(), inputs[i].shape().size()); ++axis) {
        if (!value && equal(shape[axis], size)) value = inputs[i].shape()[axis];
      }
    }
    if (!value) fail("no input gives the dimension '{}'", name_of(size));
    if (*value < size->variable().min || *value > size->variable().max) {
      fail("the dimension '{}' is {}, outside its range of {} to {}", name_of(size), *value,
           size->variable().min, size->variable().max);
    }
    return *value;
  }

  std::vector<int64_t> shape_of(const Buffer& buffer) {
    return map(buffer.shape(), [&](const Expr& extent) { return evaluate(extent).bits; });
  }

  void bind(const Expr& var, Scalar value, int lane = 0) {
    bindings_.push_back({var->variable().id, lane, value});
  }

  Scalar look_up(const Expr& var, int lane) const {
    const int64_t id = var->variable().id;
    for (size_t i = bindings_.size(); i-- > 0;) {
      if (bindings_[i].id == id && bindings_[i].lane == lane) return bindings_[i].value;
    }
    fail("'{}' is used, but has no value", name_of(var));
  }

  /// Calls `use` with the values of the indices, kept on a stack so that nothing is allocated.
  template <typename Use>
  Scalar with_indices(const Indices& indices, int lane, const Use& use) {
    const size_t mark = index_stack_.size();
    for (const Expr& index : indices) {
      const int64_t value = evaluate(index, lane).bits;
      index_stack_.push_back(value);
    }
    const Scalar result = use(std::span<const int64_t>(index_stack_).subspan(mark));
    index_stack_.resize(mark);
    return result;
  }

  Scalar evaluate(const Expr& expr, int lane = 0) {
    if (expr->type.lanes == 1) lane = 0;
    const std::vector<Expr>& operands = expr->operands;
    const auto operand = [&](size_t i) { return evaluate(operands[i], lane); };
    switch (expr->op) {
      case Op::Const: return expr->value();
      case Op::Var: return look_up(expr, lane);
      case Op::Load:
        return with_indices(operands, lane, [&](auto at) { return memory_.read(expr->buffer(), at); });
      case Op::Cast: return convert(operand(0), operands[0].dtype(), expr.dtype());
      case Op::Bitcast: return reinterpret(operand(0), operands[0].dtype(), expr.dtype());
      case Op::Async:
      case Op::Broadcast: return operand(0);
      case Op::Ramp:
        return Scalar::integer(expr.dtype(),
                               wrapping_add(operand(0).bits, wrapping_mul(operand(1).bits, lane)));
      case Op::IfThenElse: return operand(operand(0).bits != 0 ? 1 : 2);
      case Op::Dot: return evaluate_dot(expr, lane);
      default: break;
    }
    if (has(expr->op, OpFlag::Collective)) {
      fail<UnsupportedError>("the interpreter runs threads in turn, so it cannot run '{}'",
                             traits(expr->op).name);
    }
    std::array<Scalar, 3> values;
    for (size_t i = 0; i < operands.size(); ++i) values.at(i) = operand(i);
    if (expr->op == Op::Select) return values[values[0].bits != 0 ? 1 : 2];
    return apply(expr->op, operands[0].dtype(), std::span(values).first(operands.size()));
  }

  Scalar evaluate_dot(const Expr& expr, int lane) {
    const DType dtype = expr.dtype();
    const auto factor = [&](size_t side, int at) {
      const DType given = expr->operands[side].dtype();
      const DType meant = is_float(dtype) ? DType::BF16 : given;
      return convert(reinterpret(evaluate(expr->operands[side], at), given, meant), meant, dtype);
    };
    const int depth = expr->operands[0]->type.lanes;
    Scalar sum = evaluate(expr->operands[2], lane);
    for (int step = 0; step < depth; ++step) {
      const Scalar product =
          apply(Op::Mul, dtype, std::array{factor(0, step), factor(1, lane * depth + step)});
      sum = apply(Op::Add, dtype, std::array{sum, product});
    }
    return sum;
  }

  bool holds(const Expr& condition, int lane = 0) {
    return !condition.defined() || evaluate(condition, lane).bits != 0;
  }

  void scoped(const Stmt& body) {
    const size_t mark = bindings_.size();
    if (!body.empty()) body.visit([&](const auto& statement) { execute(statement); });
    bindings_.resize(mark);
  }

  void execute(const Sequence& parts) {
    for (const Stmt& part : parts.statements) part.visit([&](const auto& statement) { execute(statement); });
  }

  void execute(const Let& let) {
    if (!let.value.defined()) return;
    for (int lane = 0; lane < let.var->type.lanes; ++lane) bind(let.var, evaluate(let.value, lane), lane);
  }

  void execute(const Store& store) {
    // Every lane is read before any is written.
    lanes_.clear();
    for (int lane = 0; lane < store.value->type.lanes; ++lane) {
      if (holds(store.mask, lane)) lanes_.emplace_back(lane, evaluate(store.value, lane));
    }
    for (const auto& [lane, value] : lanes_) {
      write(store.buffer, store.indices, lane, value, CheckedMemory::Access::Plain);
    }
  }

  void write(const Buffer& buffer, const Indices& indices, int lane, Scalar value,
             CheckedMemory::Access access) {
    with_indices(indices, lane, [&](auto at) {
      memory_.write(buffer, at, value, access);
      return value;
    });
  }

  void execute(const Reduce& step) {
    constexpr auto kStep = CheckedMemory::Access::ReductionStep;
    const Reducer& reducer = *step.reducer;
    const size_t mark = bindings_.size();
    for (size_t i = 0; i < step.buffers.size(); ++i) {
      bind(reducer.left[i],
           with_indices(step.indices, 0, [&](auto at) { return memory_.read(step.buffers[i], at, kStep); }));
      bind(reducer.right[i], evaluate(step.values[i]));
    }
    for (size_t i = 0; i < step.buffers.size(); ++i) {
      write(step.buffers[i], step.indices, 0, evaluate(reducer.combine[i]), kStep);
    }
    bindings_.resize(mark);
  }

  void execute(const Alloc& alloc) {
    memory_.release(alloc.buffer);
    if (holds(alloc.condition)) memory_.allocate(alloc.buffer, shape_of(alloc.buffer));
  }

  void execute(const Free& free) { memory_.release(free.buffer); }
  void execute(const If& branch) { scoped(holds(branch.condition) ? branch.then : branch.otherwise); }

  void execute(const For& loop) {
    const int64_t start = evaluate(loop.start).bits;
    const int64_t count = evaluate(loop.count).bits;
    const bool concurrent = is_concurrent(loop.kind);
    if (concurrent) memory_.begin_loop(loop);
    for (int64_t i = 0; i < count; ++i) {
      if (++iterations_ % kIterationsPerCheckIn == 0) check_in();
      if (concurrent) memory_.begin_iteration();
      bind(loop.var, {start + i});
      scoped(loop.body);
      bindings_.pop_back();
    }
    if (concurrent) memory_.end_loop();
  }

  void execute(const Block& block) {
    if (!holds(block.predicate)) return;
    const size_t mark = bindings_.size();
    for (size_t i = 0; i < block.iterators.size(); ++i) {
      const Iterator& iterator = block.iterators[i];
      const Scalar value = evaluate(block.bindings[i]);
      if (value.bits < 0 || value.bits >= evaluate(iterator.extent).bits) {
        fail("the iterator '{}' of block '{}' is out of bounds: it is {}", name_of(iterator.var), block.name,
             value.bits);
      }
      bind(iterator.var, value);
    }
    scoped(block.body);
    bindings_.resize(mark);
  }

  void execute(const Evaluate& statement) {
    const Expr& value = statement.value;
    if (value->op == Op::Barrier || value->op == Op::AwaitCopies) {
      fail<UnsupportedError>("the interpreter runs threads in turn, so it cannot run a barrier");
    }
    if (value->op == Op::Call) {
      auto [entry, is_new] = descriptions_.try_emplace(value);
      if (is_new) entry->second = described(value);
      scoped(entry->second);
    } else if (value->op != Op::Prefetch) {
      evaluate(value);
    }
  }

  CheckedMemory memory_;
  std::vector<Binding> bindings_;
  std::vector<int64_t> index_stack_;
  std::vector<std::pair<int, Scalar>> lanes_;
  ExprMap<Stmt> descriptions_;
  int64_t iterations_ = 0;
};

}  // namespace

std::vector<Array> interpret(const Function& function, const std::vector<Array>& inputs, Checks checks,
                             const ExprMap<int64_t>& dims) {
  return Interpreter(checks).run(function, inputs, dims);
}

}  // namespace kiln
