#include "graph/verify.h"

#include <algorithm>

#include "arith/simplify.h"
#include "graph/control.h"
#include "ir/printer.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph) {
    for (const Port& input : graph.inputs) define(input.buffer);
    for (const auto& [buffer, data] : graph.constants) {
      define(buffer);
      require(data.dtype() == buffer.dtype() && static_shape(buffer.shape()) == data.shape(),
              "the data of the constant '{}' has another type or shape", buffer.name());
    }
  }

  std::optional<std::string> check_stages() && {
    for (const Stage& stage : graph_.stages) {
      for (const Buffer& input : stage.inputs()) {
        require(!contains(map(graph_.outputs, &Port::buffer), input), "'{}' reads the output '{}'",
                stage.output().name(), input.name());
        require(stage.is_host() || !contains(graph_.operands, input),
                "'{}' reads '{}', which is for the host", stage.output().name(), input.name());
      }
      check(stage);
    }
    return std::move(*this).check_outputs();
  }

  std::optional<std::string> check_groups(const std::vector<Group>& groups) && {
    for (const Group& group : groups) {
      require(!group.stages.empty() && !group.results.empty(), "a group has no stage or no result");
      if (fault_) break;
      std::vector<Buffer> written;
      for (const Stage& stage : group.stages) {
        require(stage.is_definition() || group.stages.size() == 1,
                "'{}' is no definition, but shares a group", stage.output().name());
        check(stage);
        append(written, stage.outputs);
      }
      for (const Buffer& result : group.results) {
        require(contains(written, result), "the result '{}' is not computed in its group", result.name());
        written_bases_.insert(graph_.storage.of(result).base);
      }
      for (const Buffer& buffer : written) {
        if (!contains(group.results, buffer)) defined_.erase(buffer);
      }
    }
    return std::move(*this).check_outputs();
  }

 private:
  template <typename... Args>
  void require(bool condition, fmt::format_string<Args...> fault, Args&&... args) {
    if (!condition && !fault_) fault_ = fmt::format(fault, std::forward<Args>(args)...);
  }

  void define(const Buffer& buffer) {
    require(ever_defined_.insert(buffer).second, "'{}' is defined twice", buffer.name());
    defined_.emplace(buffer, buffer);
  }

  /// A tensor that shares storage needs no stage of its own.
  bool is_available(const Buffer& buffer) const {
    const Buffer base = graph_.storage.of(buffer).base;
    return defined_.contains(buffer) || written_bases_.contains(base) || defined_.contains(base);
  }

  void check(const Stage& stage) {
    require(!stage.outputs.empty(), "a stage has no output");
    if (fault_) return;
    const std::string& name = stage.output().name();
    for (const Buffer& input : stage.inputs()) {
      require(is_available(input), "'{}' reads '{}', which nothing has computed for it", name, input.name());
    }
    for (const Expr& load : stage.loads()) check_load(name, load);
    if (stage.is_definition()) check_definition(stage);
    if (stage.is_host()) check(steps_of(stage));
    for (const Buffer& output : stage.outputs) define(output);
  }

  void check_load(const std::string& reader, const Expr& load) {
    const Buffer& seen = load->buffer();
    require(seen->definition == nullptr, "'{}' reads a tensor expression, '{}'", reader, seen.name());
    const auto actual = defined_.find(seen);
    if (actual == defined_.end()) return;
    require(seen.dtype() == actual->second.dtype() && can_prove_equal(seen.shape(), actual->second.shape()),
            "'{}' reads '{}' as {}{}, but it is {}{}", reader, seen.name(), to_string(seen.dtype()),
            to_string(seen.shape()), to_string(actual->second.dtype()), to_string(actual->second.shape()));
  }

  void check_definition(const Stage& stage) {
    const std::string& name = stage.output().name();
    const std::vector<Expr> values = stage.values();
    const bool has_value_for_each =
        values.size() == stage.outputs.size() &&
        (stage.is_map() || stage.reduction().reducer->identity.size() == values.size());
    require(has_value_for_each, "'{}' does not have one value for each output", name);
    if (fault_) return;

    const std::vector<Expr> vars = vars_of(stage.all_axes());
    for (size_t i = 0; i < values.size(); ++i) {
      const Buffer& output = stage.outputs[i];
      require(values[i]->type == Type{output.dtype()}, "'{}' is {}, but its value is {}", output.name(),
              to_string(output.dtype()), to_string(values[i]->type));
      require(can_prove_equal(output.shape(), extents_of(stage.axes)),
              "'{}' has the shape {}, but its axes are {}", output.name(), to_string(output.shape()),
              to_string(extents_of(stage.axes)));
      for (const Expr& var : variables_of(values[i])) {
        require(is_dim(var) || uses(vars, var), "'{}' uses '{}', which is none of its axes", name,
                name_of(var));
      }
    }
  }

  void check(const std::vector<HostStep>& steps) {
    for (const HostStep& step : steps) {
      std::visit(Overloaded{[&](const Graph& nested) {
                              const auto fault = find_fault(nested);
                              require(!fault, "in a nested graph, {}", fault.value_or(""));
                            },
                            [&](const Branch& branch) { check(branch.body); },
                            [&](const Repeat& loop) { check(loop.body); }, [](const auto&) {}},
                 step.kind());
    }
  }

  std::optional<std::string> check_outputs() && {
    for (const Port& output : graph_.outputs) {
      const bool is_given = graph_.constants.contains(output.buffer) ||
                            contains(map(graph_.inputs, &Port::buffer), output.buffer);
      require(!is_given && is_available(output.buffer), "no stage computes the output '{}'", output.name);
    }
    return std::move(fault_);
  }

  const Graph& graph_;
  /// What a stage may read, as its writer describes it.
  BufferMap<Buffer> defined_;
  BufferSet ever_defined_;
  BufferSet written_bases_;
  std::optional<std::string> fault_;
};

}  // namespace

std::optional<std::string> find_fault(const Graph& graph) { return Verifier(graph).check_stages(); }

std::optional<std::string> find_fault(const std::vector<Group>& groups, const Graph& graph) {
  return Verifier(graph).check_groups(groups);
}

}  // namespace kiln
