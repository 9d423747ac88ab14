#include "frontend/tensor_program.h"

#include <algorithm>

#include "compute/loop_nests.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

class TensorProgram final : public Source {
 public:
  explicit TensorProgram(Schedule schedule) : schedule_(std::move(schedule)) {}

  std::optional<Schedule> as_one_kernel(const CompileOptions& options) const override {
    reject_input_options(options, "a tensor program");
    const auto is_definition = [](const Site& site) { return as_stage(site.block()).has_value(); };
    const bool can_be_graph =
        !schedule_.state().has_steps() && std::ranges::all_of(blocks_in(function().body), is_definition);
    const bool has_default_precision = options.precision == Precision::Fp32;
    // Rules are written for the whole function, but only the graph passes can change a precision.
    if (has_default_precision && (!can_be_graph || !options.rules.empty())) return schedule_;
    if (can_be_graph) return std::nullopt;
    fail(
        "only a program of plain definitions, which no step has touched, can be given a precision\n"
        "  hint: cast its tensors to float16 yourself");
  }

  Graph to_graph(const CompileOptions& /*options*/,
                 const std::vector<std::string>& /*outputs*/) const override {
    Graph graph{
        .inputs = ports_of(function().inputs), .outputs = ports_of(function().outputs), .folds = false};
    for (const Site& site : blocks_in(function().body)) {
      Stage& stage = graph.stages.emplace_back(as_stage(site.block()).value());
      stage.for_each_axis([](Axis& axis) { axis.var = renamed(axis.var, loop_name_of({axis.var})); });
      stage.origins = {site.block().name};
    }
    // No stage of a graph reads its outputs.
    const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
    for (Port& output : graph.outputs) {
      if (readers.at(output.buffer).empty()) continue;
      output.buffer = graph.stages.emplace_back(copy_stage(output.buffer, output.name)).output();
    }
    return graph;
  }

 private:
  const Function& function() const { return schedule_.state().function(); }

  Schedule schedule_;
};

}  // namespace

SourcePtr open_tensor_program(const Schedule& schedule) { return std::make_shared<TensorProgram>(schedule); }

}  // namespace kiln
