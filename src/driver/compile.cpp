// The whole road, from a model to the code of any target:
//
//   source -> graph -> groups -> a plan of kernels -> schedules -> code -> the host program

#include "driver/compile.h"

#include <mutex>

#include "driver/optimize.h"
#include "driver/warn.h"
#include "graph/passes/passes.h"
#include "graph/state/keep_state.h"
#include "host/assemble.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/progress.h"
#include "targets/apply_rules.h"

namespace kiln {
namespace {

using Code = std::vector<std::vector<EntryPoint>>;

class Compiler {
 public:
  /// Outside a tuning trial, choices are answered from the database that the options name.
  explicit Compiler(const CompileOptions& options, Trial* trial = nullptr)
      : options_(options),
        target_(make_target(options.target, options.precision)),
        trial_(trial),
        answers_(trial != nullptr ? trial->answers : own_answers_.emplace(options, target_->info())) {}

  const Target& target() const { return *target_; }
  void keep_code_in(const CodeStore* store) { target_->keep_code_in(store); }

  Plan plan(const Source& source) const {
    const auto schedule = source.as_one_kernel(options_);
    if (!schedule) return plan(source.to_graph(options_, {}));
    if (options_.auto_state || !options_.state.empty() || !options_.last_position.empty()) {
      fail(
          "the options 'state' and 'last_position' are for graphs, and not for a program that is one kernel");
    }
    return make_plan(*schedule);
  }

  Plan plan(Graph graph) const {
    const Activity activity("optimising the graph");
    keep_last_positions(graph, options_.last_position);
    keep_state(graph, options_);
    const auto optimize_part = [&](Graph& part) {
      return optimize(part, *target_, options_.precision, answers_);
    };
    Plan plan = make_plan(std::move(graph), optimize_part, target_->info());
    pass_on_warnings();
    return plan;
  }

  void schedule(Plan& plan) const {
    const auto rules = for_each_kernel(plan, "scheduling kernels", [&](Kernel& kernel) {
      std::vector<std::string> used = {"manual"};
      if (kernel.is_manual) return used;
      answers_.schedule(kernel, [&](Schedule& s) {
        used = apply_rules(s, options_.rules, target_->rules(), target_->info());
      });
      return used;
    });
    for (size_t i = 0; Kernel & kernel : plan.kernels) {
      kernel.rules = rules[i++];
      kernel.function = kernel.schedule.state().function();
      kernel.function.name = kernel.name;
    }
    target_->choose_memories(plan, [&](auto&&... question) { return answers_.choose(question...); });
    pass_on_warnings();
  }

  Code generate(Plan& plan, CodeForm form) const {
    return for_each_kernel(plan, "generating code", [&](Kernel& kernel) {
      const auto afresh = [&] { return target_->generate(kernel.function, kernel.dims, form); };
      return trial_ != nullptr ? trial_->memo.recall_or(kernel, afresh) : afresh();
    });
  }

  Model to_model(Plan plan) const {
    schedule(plan);
    const Code code = generate(plan, CodeForm::Binary);
    if (trial_ != nullptr) answers_.asked().locate(plan, code);
    answers_.check_relevance();
    pass_on_warnings();
    return {assemble(std::move(plan), code, *target_), options_.threads};
  }

 private:
  void pass_on_warnings() const {
    for (const std::string& warning : answers_.take_warnings()) warn(options_, warning);
  }

  /// `job` on every kernel, on all cores. An error names the nodes that the kernel is for.
  template <typename Job>
  std::vector<std::invoke_result_t<Job, Kernel&>> for_each_kernel(Plan& plan, const char* work,
                                                                  const Job& job) const {
    Activity activity(work, std::ssize(plan.kernels));
    std::once_flag blamed;
    return map_in_parallel(plan.kernels.size(), [&](size_t i) {
      try {
        auto result = job(plan.kernels[i]);
        activity.advance();
        return result;
      } catch (const Error&) {
        if (trial_ != nullptr) std::call_once(blamed, [&] { trial_->culprit = plan.kernels[i].key; });
        const auto runs_it = [&](const Call& call) {
          return contains(map(call.dispatches, &Dispatch::kernel), i);
        };
        const Call& call = *std::ranges::find_if(plan.calls, runs_it);
        rethrow_with_context(fmt::format("the kernel for '{}'", fmt::join(call.origins, "', '")));
      }
    });
  }

  const CompileOptions& options_;
  std::unique_ptr<Target> target_;
  Trial* trial_;
  std::optional<Answers> own_answers_;
  Answers& answers_;
};

}  // namespace

Model compile_source(const Source& source, const CompileOptions& options, const CodeStore* kernels) {
  Compiler compiler(options);
  compiler.keep_code_in(kernels);
  return compiler.to_model(compiler.plan(source));
}

Model compile_graph(Graph graph, const CompileOptions& options) {
  const Compiler compiler(options);
  return compiler.to_model(compiler.plan(std::move(graph)));
}

Model compile_trial(const Source& source, const CompileOptions& options, Trial& trial) {
  const Compiler compiler(options, &trial);
  return compiler.to_model(compiler.plan(source));
}

Listings list_kernels(const Source& source, const CompileOptions& options) {
  const Compiler compiler(options);
  Plan plan = compiler.plan(source);
  compiler.schedule(plan);
  const CodeForm form = compiler.target().info().is_gpu ? CodeForm::Source : CodeForm::Assembly;
  return list_kernels(plan, compiler.generate(plan, form));
}

std::string emit_source(const Source& source, std::string_view stage, const CompileOptions& options) {
  constexpr auto kStages =
      std::to_array<std::string_view>({"graph", "ir", "trace", "scheduled", "lowered", "source", "asm"});
  const Compiler compiler(options);
  if (!contains(kStages, stage)) fail("'{}' is not a stage; choose from {}", stage, fmt::join(kStages, ", "));

  Plan plan = compiler.plan(source);
  if (stage == "ir") return list_loops(plan);
  // What goes to an image depends on how its kernel is scheduled.
  if (stage != "graph" || compiler.target().info().has_images) compiler.schedule(plan);
  if (stage == "graph") return to_string(plan);
  if (stage == "trace") return list_traces(plan);
  if (stage == "scheduled") return list_loops(plan);
  if (stage == "lowered") return list_code(compiler.generate(plan, CodeForm::Lowered));
  return list_code(compiler.generate(plan, stage == "source" ? CodeForm::Source : CodeForm::Assembly));
}

}  // namespace kiln
