#include "compute/loop_nests.h"

#include "arith/access.h"
#include "ir/printer.h"
#include "ir/reduction.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

void check_bounds(const Stage& stage) {
  for (const Access& access : accesses_of(to_loop_nest(stage))) {
    if (std::ranges::any_of(access.sweeps, [](const Sweep& sweep) { return is_int(sweep.count, 0); })) {
      continue;
    }
    Analyzer analyzer;
    for (const Sweep& sweep : access.sweeps) analyzer.bind(sweep.var, sweep.start, sweep.count);
    if (analyzer.prove(all_of(access.conditions)) == Proof::No) continue;
    analyzer.assume(all_of(access.conditions));
    for (size_t i = 0; i < access.indices.size(); ++i) {
      const Expr& index = access.indices[i];
      const Expr& extent = access.buffer.shape()[i];
      if (!is_index(index) || analyzer.can_prove((index >= 0) & (index < extent))) continue;
      fail(
          "'{}' may read '{}' out of bounds: index {} is {}, and the extent is {}\n"
          "  hint: guard the read with if_then_else, or clamp the index with min and max",
          stage.output().name(), access.buffer.name(), i, to_string(index), to_string(extent));
    }
  }
}

Stmt to_loop_nest(const Stage& stage) {
  Block block{.id = next_id(), .name = stage.output().name()};
  std::vector<Axis> loops;
  Substitution to_iterators;
  for (const auto* axes : {&stage.axes, &stage.reduce_axes()}) {
    for (const auto& [var, extent] : *axes) {
      loops.push_back({make_var(name_of(var)), extent});
      block.iterators.push_back({make_var("v" + name_of(var)), extent, axes != &stage.axes});
      block.bindings.push_back(loops.back().var);
      to_iterators.emplace(var, block.iterators.back().var);
    }
  }
  const Indices indices = substitute(vars_of(stage.axes), to_iterators);
  const std::vector<Expr> values = substitute(stage.values(), to_iterators);
  if (stage.is_map()) {
    block.body = Store{stage.output(), indices, values[0]};
  } else if (stage.is_reduction()) {
    block.init = identity_stores(*stage.reduction().reducer, stage.outputs, indices);
    block.body = Reduce{stage.reduction().reducer, stage.outputs, indices, values};
  } else {
    block.body = substitute(fresh_copy(std::get<Stage::Procedure>(stage.body).statement), to_iterators);
  }
  return loop_nest(loops, block);
}

Function to_function(std::string name, const std::vector<Stage>& stages, std::vector<Buffer> inputs,
                     std::vector<Buffer> outputs) {
  std::vector<Stmt> body;
  for (const Stage& stage : stages) {
    for (const Buffer& buffer : stage.outputs) {
      if (!contains(outputs, buffer)) body.emplace_back(Alloc{buffer});
    }
    body.push_back(to_loop_nest(stage));
  }
  return {std::move(name), std::move(inputs), std::move(outputs), sequence(body)};
}

Function to_function(std::string name, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& outputs) {
  const std::vector<Tensor> parameters = concatenated(inputs, outputs);
  for (const Tensor& parameter : parameters) {
    if (std::ranges::count(parameters, parameter) > 1) {
      fail("'{}' is listed twice among the inputs and outputs", parameter.name());
    }
  }
  for (const Tensor& output : outputs) {
    if (output->definition == nullptr) {
      fail("the output '{}' is a placeholder, which nothing computes", output.name());
    }
  }
  BufferSet available(inputs.begin(), inputs.end());
  const std::vector<Stage> stages = collect_stages(outputs, available);
  for (const Stage& stage : stages) {
    for (const Buffer& input : stage.inputs()) {
      if (!available.contains(input)) {
        fail("'{}' reads '{}', which is not among the inputs", stage.output().name(), input.name());
      }
    }
    for (const Buffer& output : stage.outputs) {
      if (!available.insert(output).second) {
        fail("'{}' is an input, but is also computed with '{}'", output.name(), stage.output().name());
      }
    }
    check_bounds(stage);
  }
  return to_function(std::move(name), stages, map(inputs, without_definition),
                     map(outputs, without_definition));
}

Stage copy_stage(const Buffer& source, std::string name) {
  return collect_stages({compute(source.shape(), without_definition(source), std::move(name))})[0];
}

}  // namespace kiln
