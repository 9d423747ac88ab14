#include "ir/verifier.h"

#include <unordered_set>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

bool is_index_type(Type type) { return type == kIndex || type == Type{DType::I32}; }

class Verifier {
 public:
  std::optional<Fault> run(const Function& function) {
    inputs_ = function.inputs;
    for (const Buffer& parameter : function.parameters()) allocate(parameter);
    own_buffers_.clear();
    scoped(function.body);
    return fault_;
  }

 private:
  template <typename... Args>
  bool require(bool holds, fmt::format_string<Args...> reason, Args&&... args) {
    if (!holds && !fault_) fault_ = {current_, fmt::format(reason, std::forward<Args>(args)...)};
    return holds;
  }

  /// Checks `body` with `vars` defined, and then forgets all that was defined.
  void scoped(const Stmt& body, const std::vector<Expr>& vars = {}) {
    const std::vector<Expr> outer_vars = std::exchange(own_vars_, {});
    const std::vector<Buffer> outer_buffers = std::exchange(own_buffers_, {});
    for (const Expr& var : vars) define(var);
    for (const Stmt& stmt : statements_of(body)) check(stmt);
    for (const Expr& var : std::exchange(own_vars_, outer_vars)) vars_.erase(var->variable().id);
    for (const Buffer& buffer : std::exchange(own_buffers_, outer_buffers)) live_.erase(buffer);
  }

  void define(const Expr& var) {
    if (!require(var.defined() && var->op == Op::Var && !is_dim(var), "only a variable can be defined")) {
      return;
    }
    require(vars_.insert(var->variable().id).second, "'{}' is already defined", name_of(var));
    own_vars_.push_back(var);
  }

  void allocate(const Buffer& buffer) {
    int64_t bytes = size_of(buffer.dtype());
    for (const Expr& extent : buffer.shape()) {
      require(is_index_type(extent->type), "an extent of '{}' is {}, not an integer", buffer.name(),
              to_string(extent->type));
      require(!extent->reads_memory && std::ranges::all_of(variables_of(extent), is_dim),
              "an extent of '{}' uses more than constants and symbolic dimensions", buffer.name());
      const int64_t fixed = extent.as_int().value_or(1);
      require(fixed >= 0, "an extent of '{}' is negative", buffer.name());
      require(!__builtin_mul_overflow(bytes, fixed, &bytes), "the size of '{}' does not fit 64 bits",
              buffer.name());
    }
    if (const auto& strides = buffer->strides) {
      require(strides->steps.size() == buffer.rank() && buffer->alignments.empty() && !is_texture(buffer),
              "'{}' has strides, so it needs one for each dimension, and cannot be aligned or a texture",
              buffer.name());
      for (const Expr& step : concatenated(strides->steps, {strides->offset})) {
        require(step->type == kIndex && !step->reads_memory &&
                    std::ranges::all_of(variables_of(step), is_dim) && step.as_int().value_or(0) >= 0,
                "a stride or the offset of '{}' is not a size", buffer.name());
      }
    }
    for (const auto& [axis, factor, offset] : buffer->alignments) {
      require(buffer.rank() > 1 && axis < buffer.rank() - 1 && offset >= 0 && offset < factor,
              "'{}' cannot have the stride of axis {} aligned to {} modulo {}", buffer.name(), axis, offset,
              factor);
    }
    require(live_.emplace(buffer, buffer).second, "'{}' is already allocated", buffer.name());
    own_buffers_.push_back(buffer);
  }

  void check_live(const Buffer& buffer) {
    const auto found = live_.find(buffer);
    if (!require(found != live_.end(), "'{}' is not allocated here, or has been freed", buffer.name())) {
      return;
    }
    require(equal(found->second.shape(), buffer.shape()), "'{}' has another shape than it was given",
            buffer.name());
  }

  void check_condition(const Expr& condition) {
    require(condition->type == kBool, "the condition is {}, not bool", to_string(condition->type));
  }

  void check_node(const Expr& node) {
    if (node->op == Op::Var) {
      require(is_dim(node) || vars_.contains(node->variable().id), "'{}' is used outside its scope",
              name_of(node));
    } else if (node->op == Op::Load || node->op == Op::Prefetch) {
      check_live(node->buffer());
    } else if (node->op == Op::Call) {
      check_call(node);
    }
    require(node->op != Op::Reduction, "a reduction stands only in a tensor expression");
    const auto* evaluate = current_.as<Evaluate>();
    require(!has(node->op, OpFlag::Statement) || (evaluate != nullptr && identical(evaluate->value, node)),
            "'{}' has no value, so it stands only after 'evaluate'", traits(node->op).name);
  }

  void check_call(const Expr& call) {
    const auto fits = [](const Expr& origin, const Buffer& tile) {
      return origin->op == Op::Load && origin->type == Type{tile.dtype()} &&
             origin->buffer().rank() >= tile.rank();
    };
    const Function& description = call->intrinsic().description;
    if (!require(std::ranges::equal(call->operands, description.parameters(), fits),
                 "the operands do not name a tile for each parameter of '{}'", call->intrinsic().name)) {
      return;
    }
    for (const Expr& output : std::span(call->operands).subspan(description.inputs.size())) {
      require(!contains(inputs_, output->buffer()), "'{}' is an input", output->buffer().name());
    }
  }

  void check_write(const Buffer& buffer, const Indices& indices, const Expr& value) {
    check_live(buffer);
    require(!contains(inputs_, buffer), "'{}' is an input", buffer.name());
    require(indices.size() == buffer.rank(), "'{}' has {} dimensions, but is given {} indices", buffer.name(),
            buffer.rank(), indices.size());
    Type type{buffer.dtype()};
    for (const Expr& index : indices) {
      const int lanes = index->type.lanes;
      require(is_index_type({index.dtype()}), "an index is {}", to_string(index->type));
      require(lanes == 1 || type.lanes == 1 || lanes == type.lanes,
              "the indices have different numbers of lanes");
      type.lanes = std::max(type.lanes, lanes);
    }
    require(value->type == type, "the value is {}, not {}", to_string(value->type), to_string(type));
  }

  void check(const Stmt& stmt) {
    if (fault_) return;
    current_ = stmt;
    if (const auto* evaluate = stmt.as<Evaluate>()) {
      require(evaluate->value.defined(), "there is no expression");
    }
    for_each_own_expr(stmt,
                      [&](const Expr& expr) { walk(expr, [&](const Expr& node) { check_node(node); }); });
    stmt.visit([&](const auto& statement) { check(statement); });
  }

  void check(const Let& let) {
    if (let.value.defined()) {
      require(let.value->type == let.var->type, "the value is {}, not {}", to_string(let.value->type),
              to_string(let.var->type));
    }
    define(let.var);
  }

  void check(const Store& store) {
    check_write(store.buffer, store.indices, store.value);
    if (!store.mask.defined()) return;
    require(store.mask->type == Type{DType::Bool, store.value->type.lanes}, "the mask is {}",
            to_string(store.mask->type));
  }

  void check(const Reduce& step) {
    const size_t size = step.reducer->identity.size();
    if (!require(step.buffers.size() == size && step.values.size() == size, "the reducer takes {} values",
                 size)) {
      return;
    }
    for (size_t i = 0; i < size; ++i) {
      check_write(step.buffers[i], step.indices, step.values[i]);
      require(step.values[i]->type == step.reducer->identity[i]->type, "the reducer takes {}, not {}",
              to_string(step.reducer->identity[i]->type), to_string(step.values[i]->type));
    }
  }

  void check(const Alloc& alloc) {
    if (alloc.condition.defined()) check_condition(alloc.condition);
    allocate(alloc.buffer);
  }

  void check(const Free& free) {
    check_live(free.buffer);
    require(contains(own_buffers_, free.buffer), "'{}' was not allocated in this scope", free.buffer.name());
    live_.erase(free.buffer);
  }

  void check(const If& branch) {
    check_condition(branch.condition);
    scoped(branch.then);
    scoped(branch.otherwise);
  }

  void check(const For& loop) {
    const Type type = loop.var->type;
    require(is_index_type(type) && loop.start->type == type && loop.count->type == type,
            "the variable, start and count must all be int64 or all be int32");
    require(loop.kind != LoopKind::Vector || loop.count.as_int().value_or(0) > 0,
            "a vector loop needs a constant width");
    require(loop.kind != LoopKind::Unrolled || is_const(loop.count),
            "an unrolled loop needs a constant count");
    require((loop.kind == LoopKind::Bound) == loop.axis.has_value(),
            "a bound loop, and no other, names a thread axis");
    scoped(loop.body, {loop.var});
  }

  void check(const Block& block) {
    require(!block.name.empty(), "a block needs a name");
    require(block.bindings.size() == block.iterators.size(), "there are {} iterators, but {} bindings",
            block.iterators.size(), block.bindings.size());
    for (const Expr& index : concatenated(block.bindings, map(block.iterators, &Iterator::extent))) {
      require(index->type == kIndex, "an extent or a binding is {}, not int64", to_string(index->type));
    }
    check_condition(block.predicate);
    scoped(block.init, map(filter(block.iterators, std::not_fn(&Iterator::is_reduction)), &Iterator::var));
    scoped(block.body, map(block.iterators, &Iterator::var));
  }

  void check(const Evaluate&) {}
  void check(const Sequence&) { require(false, "a sequence stands directly in another"); }

  std::vector<Buffer> inputs_;
  std::unordered_set<int64_t> vars_;
  BufferMap<Buffer> live_;
  // What the innermost scope has defined.
  std::vector<Expr> own_vars_;
  std::vector<Buffer> own_buffers_;
  Stmt current_;
  std::optional<Fault> fault_;
};

}  // namespace

std::string Fault::message() const {
  return stmt.empty() ? reason : fmt::format("'{}': {}", summary(stmt), reason);
}

std::optional<Fault> find_fault(const Function& function) { return Verifier().run(function); }

}  // namespace kiln
