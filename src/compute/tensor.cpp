// Tensor expressions: from a function of indices to stages.
#include "kiln/tensor.h"

#include <map>

#include "arith/simplify.h"
#include "compute/stage.h"
#include "ir/printer.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/limits.h"

namespace kiln {
namespace {

Shape checked_shape(const Shape& shape, const std::string& name) {
  if (shape.size() > limits::kRank) {
    fail<UnsupportedError>("'{}' has rank {}, and the limit is {}", name, shape.size(), limits::kRank);
  }
  Shape result;
  // Extents that are zero or symbolic count as one, so that no stride can overflow.
  int64_t span = 1;
  for (const Expr& extent : shape) {
    if (extent->type != kIndex || extent->reads_memory ||
        !std::ranges::all_of(variables_of(extent), is_dim)) {
      fail("'{}' cannot have the extent {}: an extent is made of integers and symbolic dimensions", name,
           to_string(extent));
    }
    result.push_back(cast(DType::I64, simplify(extent)));
    if (result.back().as_int().value_or(0) < 0) {
      fail("'{}' cannot have the negative extent {}", name, to_string(result.back()));
    }
    span = checked_mul(span, std::max<int64_t>(result.back().as_int().value_or(1), 1));
  }
  if (span > limits::kElements) {
    fail<UnsupportedError>("'{}' has the shape {}, and the limit is {} elements", name, to_string(result),
                           limits::kElements);
  }
  return result;
}

std::vector<Axis> make_axes(const Shape& shape, const std::vector<std::string>& names) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    const std::string fallback = shape.size() <= 2 ? std::string(1, "ij"[i]) : fmt::format("i{}", i);
    axes.push_back({make_var(i < names.size() ? names[i] : fallback), shape[i]});
  }
  return axes;
}

const ReductionResult& reduction_in(const Expr& expr) { return std::get<ReductionResult>(expr->payload); }

/// Turns an expression with reductions anywhere in it into stages that have one each, at the top.
class StageBuilder {
 public:
  explicit StageBuilder(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  /// All the results of `reduction`. The one at `named` gets the name itself.
  std::vector<Tensor> reduce_stage(const Expr& reduction, const std::vector<Axis>& axes,
                                   const std::string& name, size_t named) {
    const ReductionResult& result = reduction_in(reduction);
    Stage stage{.axes = axes, .body = Stage::Reduction{.reducer = result.reducer}};
    for (const Expr& var : result.axes) {
      if (uses(vars_of(axes), var)) {
        fail("'{}' reduces over '{}' twice, one inside the other", name_, name_of(var));
      }
      stage.reduction().axes.push_back({var, var->variable().extent});
    }
    for (size_t i = 0; i < reduction->operands.size(); ++i) {
      const Expr& value =
          stage.reduction().values.emplace_back(extract(reduction->operands[i], stage.all_axes()));
      const std::string own_name = i == named ? name : fmt::format("{}_{}", name, i);
      stage.outputs.push_back(make_buffer(own_name, value.dtype(), extents_of(axes)));
    }
    return finish(std::move(stage));
  }

  /// The first of several gets the name itself.
  Tensor map_stage(const Expr& value, const std::vector<Axis>& axes, size_t position) {
    const std::string name = position == 0 ? name_ : fmt::format("{}_{}", name_, position);
    const Buffer output = make_buffer(name, value.dtype(), extents_of(axes));
    return finish({.outputs = {output},
                   .axes = axes,
                   .body = Stage::Map{cast(value.dtype(), extract(value, axes))}})[0];
  }

 private:
  /// Replaces each reduction with a read of a stage over the axes that it uses.
  Expr extract(const Expr& expr, const std::vector<Axis>& axes) {
    if (const auto found = extracted_.find(expr); found != extracted_.end()) return found->second;
    Expr result;
    if (expr->op == Op::Reduction) {
      const ReductionResult& reduction = reduction_in(expr);
      const auto used = filter(axes, [&](const Axis& axis) { return uses(expr, axis.var); });
      auto [entry, is_new] = stages_.try_emplace(reduction.id);
      if (is_new) {
        entry->second = reduce_stage(expr, used, fmt::format("{}_{}", name_, reduction.reducer->name()), 0);
      }
      result = load(entry->second[reduction.position], vars_of(used));
    } else {
      result = map_operands(expr, [&](const Expr& operand) { return extract(operand, axes); });
    }
    return extracted_.emplace(expr, result).first->second;
  }

  std::vector<Tensor> finish(Stage stage) const {
    const std::vector<Expr> shared = vars_of(stage.all_axes());
    for (const Expr& value : stage.values()) {
      for (const Expr& var : variables_of(value)) {
        if (is_dim(var) || uses(shared, var)) continue;
        fail("'{}' uses '{}', which is none of its indices and which it does not reduce over", name_,
             name_of(var));
      }
    }
    // Each stage gets variables of its own, although a reduce_axis may serve several.
    stage.for_each_axis([](Axis& axis) { axis.var = make_var(name_of(axis.var)); });
    const Substitution to_own = pair_up(shared, vars_of(stage.all_axes()));
    stage.map_exprs([&](const Expr& value) { return substitute(value, to_own); });
    return define(std::move(stage));
  }

  std::string name_;
  ExprMap<Expr> extracted_;
  std::map<int64_t, std::vector<Tensor>> stages_;
};

std::vector<Expr> make_reduction(const ReducerPtr& reducer, std::vector<Expr> values,
                                 const std::vector<Expr>& axes) {
  for (const Expr& axis : axes) {
    if (axis->op != Op::Var || !axis->variable().extent.defined()) {
      fail("a reduction runs over the results of reduce_axis, not over {}", to_string(axis));
    }
    if (std::ranges::count_if(axes, [&](const Expr& other) { return equal(axis, other); }) > 1) {
      fail("a reduction lists the axis '{}' twice", name_of(axis));
    }
  }
  if (!std::ranges::equal(values, reducer->identity, {}, &Expr::dtype, &Expr::dtype)) {
    fail("a reduction needs one value for each part of its identity, of the same type");
  }
  if (axes.empty()) return values;
  if (std::ranges::any_of(axes, [](const Expr& axis) { return is_int(axis->variable().extent, 0); })) {
    return reducer->identity;
  }
  const int64_t id = next_id();
  std::vector<Expr> results;
  for (size_t i = 0; i < values.size(); ++i) {
    results.push_back(
        make_node(Op::Reduction, values[i]->type, values, ReductionResult{id, reducer, axes, i}));
  }
  return results;
}

Expr simple_reduction(Op op, const Expr& value, const std::vector<Expr>& axes) {
  return make_reduction(simple_reducer(op, value.dtype()), {value}, axes)[0];
}

std::vector<Expr> arg_extreme(bool largest, const Expr& value, const Expr& axis) {
  const DType dtype = value.dtype();
  const std::vector<Expr> identity = {
      make_const(DType::I64, highest_value(DType::I64)),
      make_const(dtype, largest ? lowest_value(dtype) : highest_value(dtype))};
  return reduce({axis, value}, {axis}, identity, [&](const std::vector<Expr>& a, const std::vector<Expr>& b) {
    const auto beats = [&](const Expr& x, const Expr& y) {
      const Expr ordered = largest ? x > y : x < y;
      return is_float(dtype) ? ordered | (is_nan(x) & ~is_nan(y)) : ordered;
    };
    const Expr first = beats(a[1], b[1]) | (~beats(b[1], a[1]) & (a[0] < b[0]));
    return std::vector{select(first, a[0], b[0]), select(first, a[1], b[1])};
  });
}

}  // namespace

Tensor placeholder(Shape shape, DType dtype, std::string name) {
  shape = checked_shape(shape, name);
  return make_buffer(std::move(name), dtype, std::move(shape));
}

Tensor compute(const Shape& shape, const std::function<Expr(const Indices&)>& element, std::string name,
               const std::vector<std::string>& axis_names) {
  return compute_tuple(
      shape, [&](const Indices& indices) { return std::vector{element(indices)}; }, std::move(name),
      axis_names)[0];
}

std::vector<Tensor> compute_tuple(const Shape& shape,
                                  const std::function<std::vector<Expr>(const Indices&)>& elements,
                                  std::string name, const std::vector<std::string>& axis_names) {
  if (name.empty()) fail("a computed tensor needs a name");
  const std::vector<Axis> axes = make_axes(checked_shape(shape, name), axis_names);
  const std::vector<Expr> values = elements(vars_of(axes));
  if (values.empty() || !std::ranges::all_of(values, &Expr::defined)) fail("'{}' is given no value", name);
  StageBuilder builder(std::move(name));
  const auto is_from_first = [&](const Expr& value) {
    return value->op == Op::Reduction && reduction_in(value).id == reduction_in(values[0]).id;
  };
  if (!std::ranges::all_of(values, is_from_first)) {
    size_t position = 0;
    return map(values, [&](const Expr& value) { return builder.map_stage(value, axes, position++); });
  }
  const std::vector<Tensor> all =
      builder.reduce_stage(values[0], axes, builder.name(), reduction_in(values[0]).position);
  return map(values, [&](const Expr& value) { return all[reduction_in(value).position]; });
}

std::vector<Tensor> compute_procedure(const std::vector<Tensor>& outputs, const Shape& independent,
                                      const std::function<Stmt(const Indices&)>& body) {
  // With nothing to write, the body may fold away, and a block needs one.
  if (std::ranges::all_of(outputs, &is_empty)) {
    return map(outputs, [](const Tensor& output) {
      return compute(
          output.shape(), [&](const Indices&) { return constant(output.dtype(), 0); }, output.name());
    });
  }
  const std::vector<Axis> axes = make_axes(checked_shape(independent, outputs.at(0).name()), {});
  return define({.outputs = outputs, .axes = axes, .body = Stage::Procedure{body(vars_of(axes))}});
}

Expr reduce_axis(const Expr& extent, std::string name) {
  Variable axis{.id = next_id(), .name = name, .extent = checked_shape({extent}, name)[0]};
  return make_node(Op::Var, kIndex, {}, std::move(axis));
}

Expr sum(const Expr& value, const std::vector<Expr>& axes) { return simple_reduction(Op::Add, value, axes); }
Expr prod(const Expr& value, const std::vector<Expr>& axes) { return simple_reduction(Op::Mul, value, axes); }
Expr reduce_max(const Expr& value, const std::vector<Expr>& axes) {
  return simple_reduction(Op::Max, value, axes);
}
Expr reduce_min(const Expr& value, const std::vector<Expr>& axes) {
  return simple_reduction(Op::Min, value, axes);
}
std::vector<Expr> argmax(const Expr& value, const Expr& axis) { return arg_extreme(true, value, axis); }
std::vector<Expr> argmin(const Expr& value, const Expr& axis) { return arg_extreme(false, value, axis); }

std::vector<Expr> reduce(const std::vector<Expr>& values, const std::vector<Expr>& axes,
                         const std::vector<Expr>& identity, const Combiner& combine) {
  std::vector<Expr> typed = identity;
  for (size_t i = 0; i < std::min(typed.size(), values.size()); ++i) {
    typed[i] = adapted(typed[i], values[i].dtype());
  }
  return make_reduction(make_reducer(typed, combine), values, axes);
}

}  // namespace kiln
