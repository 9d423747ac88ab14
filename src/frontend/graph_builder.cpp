// The public builder checks what a user gives it, and keeps it in a `BuiltGraph`.

#include "frontend/built_graph.h"
#include "graph/draft/data_checks.h"
#include "kiln/graph.h"
#include "ops/check.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/scope_exit.h"

namespace kiln {
namespace {

Tensor placeholder_for(const std::string& name, const Array& data) {
  if (data.cuda_device()) fail("the constant '{}' must be in host memory", name);
  if (data.data() == nullptr && !contains(data.shape(), 0)) fail("the constant '{}' has no data", name);
  return placeholder(to_shape(data.shape()), data.dtype(), name);
}

}  // namespace

class GraphBuilder::State final : public BuiltGraph {
 public:
  using BuiltGraph::BuiltGraph;

  CheckedNode node() const { return {defining, fmt::format("node '{}'", defining)}; }

  void add_requirement(const Expr& condition, const Message& message) {
    const Requirement requirement{condition, Message("{}: {}", node().description, message)};
    add_step([requirement](GraphDraft& draft, const CompileOptions&) { draft.require(requirement); });
  }

  /// Adds the stages behind `values`, and a step that calls `check(draft, node, values)` after them.
  void add_check(const Tensor& values, auto check) {
    add_work(values, defining);
    add_step(
        [check, node = node(), added = without_definition(values)](GraphDraft& draft, const CompileOptions&) {
          try {
            check(draft, node, added);
          } catch (const Error&) {
            rethrow_with_context(node.description);
          }
        });
  }

  /// The node whose work is under way.
  std::string defining = "graph";
  int sizes_read = 0;
};

GraphBuilder::GraphBuilder(bool trust_sizes) : state_(std::make_shared<State>(trust_sizes)) {}

/// Copy on write: copies of the builder, and compiles under way, keep the state that they have.
GraphBuilder::State& GraphBuilder::edit() {
  if (state_.use_count() > 1) state_ = std::make_shared<State>(*state_);
  return *state_;
}

Tensor GraphBuilder::input(const std::string& name, const Shape& shape, DType dtype) {
  Tensor input = placeholder(shape, dtype, name);
  edit().add_input(input);
  return input;
}

Tensor GraphBuilder::constant(const std::string& name, const Array& data) {
  Tensor constant = placeholder_for(name, data);
  edit().add_step([=](GraphDraft& draft, const CompileOptions&) { draft.constant(constant, data); },
                  constant);
  return constant;
}

Tensor GraphBuilder::node(const std::string& name, const Tensor& result) {
  edit().add_node(name, {result});
  return result;
}

void GraphBuilder::output(const std::string& name, const Tensor& result) { edit().add_output(name, result); }

Tensor GraphBuilder::state(const std::string& name, const Array& first_value) {
  Tensor input = placeholder_for(name, first_value);
  edit().add_state(input, first_value);
  return input;
}

void GraphBuilder::update(const Tensor& state, const Tensor& next) { edit().add_update(state, next); }

std::vector<Tensor> GraphBuilder::define(const std::string& name,
                                         const std::function<std::vector<Tensor>()>& work) {
  const std::string outer = std::exchange(edit().defining, name);
  const ScopeExit leave([&] { edit().defining = outer; });
  const ops::DeferredChecks checks(
      [&](const Expr& condition, const Message& message) { edit().add_requirement(condition, message); });
  const std::vector<Tensor> results = work();
  edit().add_node(name, results);
  return map(results, without_definition);
}

void GraphBuilder::require(const Expr& condition, const std::string& message) {
  if (condition.dtype() != DType::Bool)
    fail("a requirement must be a condition, not {}", to_string(condition));
  if (can_prove(condition)) return;
  // The host has only integer arithmetic on dimensions, and a kernel works out the rest.
  const Expr holds = is_size(condition) ? condition : size(cast(DType::I64, condition), 0, 1) == 1;
  edit().add_requirement(holds, Message("{}", message));
}

void GraphBuilder::require_range(const Tensor& values, const Expr& low, const Expr& high,
                                 const std::string& what) {
  if (is_float(values.dtype())) ops::check_integer(values, "the values");
  if (!is_size(low) || !is_size(high) || !can_prove(low <= 0)) {
    fail("a range must lie between sizes, and start at 0 or below");
  }
  edit().add_check(values, [=](GraphDraft& draft, const CheckedNode& node, const Tensor& added) {
    kiln::require_range(draft, node, added, low, high, what);
  });
}

void GraphBuilder::require_divisor(const Tensor& divisor) {
  edit().add_check(divisor, &kiln::require_divisor);
}

Expr GraphBuilder::size(const Expr& value, int64_t min, int64_t max) {
  if (value.dtype() != DType::I64)
    fail("a size must be int64, but {} is {}", to_string(value), to_string(value.dtype()));
  if (min > max) fail("a size cannot lie from {} to {}", min, max);
  const std::string name = fmt::format("{}_size_{}", edit().defining, ++edit().sizes_read);
  // The caller needs the dimension now, and there is no draft until a compile, so `GraphDraft::read_size`
  // cannot make it. Nor can `dim`, since this one may be negative.
  Expr size = make_node(Op::Var, kIndex, {}, Variable{next_id(), name, true, min, max});
  edit().add_check(compute(
                       {}, [&](const Indices&) { return value; }, "size"),
                   [size](GraphDraft& draft, const CheckedNode& node, const Tensor& scalar) {
                     draft.read_into(size, scalar, node.label);
                   });
  return size;
}

Tensor GraphBuilder::random_seed() {
  Tensor seed = placeholder({}, DType::I64, "seed");
  const auto draw = [seed](GraphDraft& draft, const CompileOptions& options) {
    const Expr value =
        options.seed ? int_constant(DType::I64, static_cast<int64_t>(*options.seed)) : draft.random_key();
    draft.add_stage({.outputs = {seed}, .body = Stage::Map{value}, .origins = {seed.name()}});
  };
  edit().add_step(draw, seed);
  return seed;
}

SourcePtr GraphBuilder::source() const { return state_; }

}  // namespace kiln
