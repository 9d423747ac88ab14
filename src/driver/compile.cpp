// The whole road, from a model to native code.
#include "kiln/compile.h"

#include "driver/assemble.h"
#include "driver/import.h"
#include "driver/parallel.h"
#include "graph/passes.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "lower/pipeline.h"
#include "runtime/backend.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/apply_rules.h"
#include "targets/cpu/rules.h"
#include "targets/opencl/target.h"

namespace kiln {
namespace {

/// How far to go: to one of the stages that can be printed, or to object code.
enum class Goal : uint8_t { Graph, Ir, Trace, Scheduled, Lowered, Source, Asm, Object };

constexpr auto kStages =
    std::to_array<std::string_view>({"graph", "ir", "trace", "scheduled", "lowered", "source", "asm"});

Goal parse_stage(std::string_view stage) {
  const auto* const found = std::ranges::find(kStages, stage);
  if (found == kStages.end()) fail("'{}' is not a stage; choose from {}", stage, fmt::join(kStages, ", "));
  return static_cast<Goal>(found - kStages.begin());
}

std::vector<Group> optimize(Graph& graph, const cpu::Target& target) {
  inline_views_into_maps(graph);
  fold_scales(graph);
  choose_layouts(graph);
  inline_views(graph);
  apply_winograd(graph);
  pack_weights(graph, [&](const Stage& stage) { return cpu::panel_width(stage, target.info); });
  fold_constants(graph);
  return fuse(graph, target.info.l2_bytes / 2);
}

Plan plan_model(Graph graph, const cpu::Target& target) {
  return make_plan(std::move(graph), [&](Graph& part) { return optimize(part, target); });
}

Plan plan_program(const Schedule& schedule, const CompileOptions& options) {
  if (!options.shapes.empty() || !options.dims.empty() || !options.values.empty()) {
    fail(
        "the options 'shapes', 'dims' and 'values' are for ONNX models; a tensor program has them in its "
        "placeholders "
        "and dims");
  }
  return make_plan(schedule);
}

/// Short of object code, the text of the stage stands in for it.
CompiledKernel compile_kernel(Schedule s, const CompileOptions& options, const cpu::Target& target,
                              Goal goal) {
  const Function original = s.state().function();
  CompiledKernel kernel{{original.name, {"manual"}}, dims_of(original)};
  const auto text = [&](std::string content) {
    kernel.code.code = std::move(content);
    return kernel;
  };
  if (goal == Goal::Ir) return text(s.to_string());

  if (s.state().trace().empty()) {
    kernel.description.rules = apply_rules(s, options.rules, cpu::rules(), target.info);
  }
  if (goal == Goal::Trace) {
    return text(
        fmt::format("# {}: {}\n{}", original.name, fmt::join(kernel.description.rules, ", "), s.trace()));
  }
  if (goal == Goal::Scheduled) return text(s.to_string());

  const Function lowered = lower_for_cpu(s.state().function());
  if (const auto fault = find_fault(lowered)) {
    fail<InternalError>("internal error: after lowering, {}", fault->message());
  }
  if (goal == Goal::Lowered) return text(to_string(lowered));

  cpu::CodeForm form = cpu::CodeForm::Object;
  if (goal == Goal::Source) form = cpu::CodeForm::LlvmText;
  if (goal == Goal::Asm) form = cpu::CodeForm::Assembly;
  kernel.code = cpu::generate_code(lowered, kernel.dims, target, form);
  return kernel;
}

std::vector<CompiledKernel> compile_kernels(const Plan& plan, const CompileOptions& options,
                                            const cpu::Target& target, Goal goal) {
  return map_in_parallel(plan.kernels.size(), [&](size_t i) {
    try {
      return compile_kernel(plan.kernels[i], options, target, goal);
    } catch (const Error&) {
      const Call& call = *std::ranges::find(plan.calls, i, &Call::kernel);
      rethrow_with_context(fmt::format("the kernel for '{}'", fmt::join(call.origins, "', '")));
    }
  });
}

Model to_model(Plan plan, const CompileOptions& options, const cpu::Target& target) {
  const std::vector<CompiledKernel> kernels = compile_kernels(plan, options, target, Goal::Object);
  return {assemble(std::move(plan), kernels, target), options.threads};
}

std::string to_text(const Plan& plan, Goal goal, const CompileOptions& options, const cpu::Target& target) {
  if (goal == Goal::Graph) return to_string(plan);
  const auto texts = map(compile_kernels(plan, options, target, goal),
                         [](const CompiledKernel& kernel) { return kernel.code.code; });
  return fmt::format("{}", fmt::join(texts, "\n"));
}

}  // namespace

Precision parse_precision(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"fp32", "mixed", "fp16"});
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("'{}' is not a precision; choose from {}", name, fmt::join(kNames, ", "));
  return static_cast<Precision>(found - kNames.begin());
}

TargetInfo describe_target(std::string_view target) {
  const std::string_view kind = runtime::target_kind(target);
  if (kind == "opencl" || kind == "adreno") return opencl::parse_target(target).info;
  return cpu::parse_target(target).info;
}

Model compile(const OnnxSource& source, const CompileOptions& options) {
  const cpu::Target target = cpu::parse_target(options.target);
  return to_model(plan_model(import_graph(source, options), target), options, target);
}

Model compile_graph(Graph graph, const CompileOptions& options) {
  const cpu::Target target = cpu::parse_target(options.target);
  return to_model(plan_model(std::move(graph), target), options, target);
}

Model build(const Schedule& schedule, const CompileOptions& options) {
  return to_model(plan_program(schedule, options), options, cpu::parse_target(options.target));
}

std::string emit(const OnnxSource& source, std::string_view stage, const CompileOptions& options) {
  const cpu::Target target = cpu::parse_target(options.target);
  const Goal goal = parse_stage(stage);
  return to_text(plan_model(import_graph(source, options), target), goal, options, target);
}

std::string emit(const Schedule& schedule, std::string_view stage, const CompileOptions& options) {
  return to_text(plan_program(schedule, options), parse_stage(stage), options,
                 cpu::parse_target(options.target));
}

}  // namespace kiln
