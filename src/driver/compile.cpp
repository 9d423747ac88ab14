// The whole road, from a model to the code of any target.
#include "kiln/compile.h"

#include "driver/assemble.h"
#include "driver/cache.h"
#include "driver/images.h"
#include "driver/import.h"
#include "driver/listing.h"
#include "driver/parallel.h"
#include "driver/tuning.h"
#include "driver/warn.h"
#include "graph/narrow_precision.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/progress.h"
#include "targets/apply_rules.h"
#include "targets/traits.h"

namespace kiln {
namespace {

constexpr auto kStages =
    std::to_array<std::string_view>({"graph", "ir", "trace", "scheduled", "lowered", "source", "asm"});

class Compiler {
 public:
  /// Unless it is given `tuning`, it reads the database that the options name.
  explicit Compiler(const CompileOptions& options, Tuning* tuning = nullptr)
      : options_(options),
        target_(make_target(options.target, options.precision)),
        tuning_(tuning != nullptr ? *tuning : own_tuning_.emplace(options, target_->info())) {}

  Plan plan(Graph graph) const {
    const Activity activity("optimising the graph");
    Plan plan = make_plan(std::move(graph), [&](Graph& part) { return optimize(part); }, target_->info());
    pass_on_warnings();
    return plan;
  }

  Plan plan(const Schedule& schedule) const;

  Model to_model(Plan plan) const {
    schedule(plan);
    const auto code = generate(plan, CodeForm::Binary);
    tuning_.locate(plan, code);
    pass_on_warnings();
    return {assemble(std::move(plan), code, *target_), options_.threads};
  }

  Listings to_listings(Plan plan) const {
    schedule(plan);
    const bool on_gpu = is_gpu(target_->info());
    return list_kernels(plan, generate(plan, on_gpu ? CodeForm::Source : CodeForm::Assembly));
  }

  std::string to_text(Plan plan, std::string_view stage) const {
    const auto each_kernel = [&](const auto& text_of) {
      return fmt::format("{}", fmt::join(map(plan.kernels, text_of), "\n"));
    };
    const auto program_of = [](const Kernel& kernel) { return kernel.schedule.to_string(); };
    if (stage == "ir") return each_kernel(program_of);
    // What goes to an image depends on how its kernel is scheduled.
    if (stage != "graph" || has_images(target_->info())) schedule(plan);
    if (stage == "graph") return to_string(plan);
    if (stage == "scheduled") return each_kernel(program_of);
    if (stage == "trace") {
      return each_kernel([](const Kernel& kernel) {
        return fmt::format("# {}: {}\n{}", kernel.name, fmt::join(kernel.rules, ", "),
                           kernel.schedule.trace());
      });
    }
    CodeForm form = CodeForm::Lowered;
    if (stage != "lowered") form = stage == "source" ? CodeForm::Source : CodeForm::Assembly;
    std::vector<std::string> definitions;
    std::vector<std::string> texts;
    for (const std::vector<EntryPoint>& entries : generate(plan, form)) {
      for (const EntryPoint& entry : entries) {
        for (const std::string& definition : entry.attachments) append_unique(definitions, definition);
        texts.push_back(entry.code);
      }
    }
    return fmt::format("{}", fmt::join(concatenated(definitions, texts), "\n"));
  }

 private:
  void pass_on_warnings() const {
    for (const std::string& warning : tuning_.take_warnings()) warn(options_, warning);
  }

  std::vector<Group> optimize(Graph& graph) const {
    const GraphChoices choices = target_->graph_choices();
    inline_views_into_maps(graph);
    if (choices.keeps_halves) keep_halves(graph);
    if (choices.rounds_loosely) round_exactly(graph);
    choose_layouts(graph);
    inline_views(graph);
    skip_padding(graph);
    apply_winograd(graph, choices.winograd, [&](const Stage& stage, const std::vector<int64_t>& tiles) {
      return tuning_.choose("winograd", stage, stage.origins, tiles);
    });
    const auto panel_width = [&](const Stage& stage) {
      return tuning_.choose("panel", stage, stage.origins, target_->panel_widths(stage));
    };
    pack_weights(graph, panel_width, choices.packs_inputs);
    split_reductions(graph, [&](const Stage& stage) { return target_->reduction_parts(stage); });
    fold_constants(graph);
    std::vector<Group> groups = fuse(graph, choices.fusion);
    if (options_.precision != Precision::Fp32) narrow_precision(groups, graph, choices.half);
    return groups;
  }

  /// `job` on every kernel, on all cores. An error names the nodes that the kernel is for.
  template <typename Job>
  auto for_each_kernel(const Plan& plan, const char* work, const Job& job) const {
    Activity activity(work, std::ssize(plan.kernels));
    return map_in_parallel(plan.kernels.size(), [&](size_t i) {
      try {
        auto result = job(i);
        activity.advance();
        return result;
      } catch (const Error&) {
        tuning_.blame(plan.kernels[i]);
        const auto call = std::ranges::find_if(
            plan.calls, [&](const Call& own) { return contains(map(own.choices, &Choice::kernel), i); });
        rethrow_with_context(fmt::format("the kernel for '{}'", fmt::join(call->origins, "', '")));
      }
    });
  }

  void schedule(Plan& plan) const {
    const auto rules = for_each_kernel(plan, "scheduling kernels", [&](size_t i) -> std::vector<std::string> {
      if (!plan.kernels[i].schedule.state().trace().empty()) return {"manual"};
      std::vector<std::string> used;
      tuning_.schedule(plan.kernels[i], [&](Schedule& s) {
        used = apply_rules(s, options_.rules, target_->rules(), target_->info());
      });
      return used;
    });
    for (size_t i = 0; Kernel & kernel : plan.kernels) {
      kernel.rules = rules[i++];
      kernel.function = kernel.schedule.state().function();
      kernel.function.name = kernel.name;
    }
    if (has_images(target_->info())) keep_in_images(plan, target_->info(), tuning_);
    pass_on_warnings();
  }

  std::vector<std::vector<EntryPoint>> generate(Plan& plan, CodeForm form) const {
    return for_each_kernel(plan, "generating code", [&](size_t i) {
      Kernel& kernel = plan.kernels[i];
      return tuning_.remember(kernel, [&] { return target_->generate(kernel.function, kernel.dims, form); });
    });
  }

  const CompileOptions& options_;
  std::unique_ptr<Target> target_;
  std::optional<Tuning> own_tuning_;
  Tuning& tuning_;
};

Plan Compiler::plan(const Schedule& schedule) const {
  if (!options_.shapes.empty() || !options_.dims.empty() || !options_.values.empty()) {
    fail(
        "the options 'shapes', 'dims' and 'values' are for ONNX models; a tensor program has them in its "
        "placeholders "
        "and dims");
  }
  // A GPU runs each stage as a launch anyway, so there a program gains by being treated as a model.
  const bool is_narrowed = options_.precision != Precision::Fp32;
  const bool is_untouched = schedule.state().trace().empty();
  if (is_untouched && (is_narrowed || (is_gpu(target_->info()) && options_.rules.empty()))) {
    if (std::optional<Graph> graph = as_graph(schedule)) return plan(std::move(*graph));
  }
  if (is_narrowed) {
    fail(
        "only a program of plain definitions, which no step has touched, can be given a precision\n"
        "  hint: cast its tensors to float16 yourself");
  }
  return make_plan(schedule);
}

void check_stage(std::string_view stage) {
  if (!contains(kStages, stage)) fail("'{}' is not a stage; choose from {}", stage, fmt::join(kStages, ", "));
}

}  // namespace

Precision parse_precision(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"fp32", "mixed", "fp16"});
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("'{}' is not a precision; choose from {}", name, fmt::join(kNames, ", "));
  return static_cast<Precision>(found - kNames.begin());
}

TargetInfo describe_target(std::string_view target) { return make_target(target)->info(); }

Model compile(const OnnxSource& source, const CompileOptions& options) {
  return compile_through_cache(source, options).model;
}

Model compile_afresh(const OnnxSource& source, const CompileOptions& options) {
  const Compiler compiler(options);
  return compiler.to_model(compiler.plan(import_graph(source, options)));
}

Listings list_kernels(const OnnxSource& source, const CompileOptions& options) {
  const Compiler compiler(options);
  return compiler.to_listings(compiler.plan(import_graph(source, options)));
}

Model compile_with(const OnnxSource& source, const CompileOptions& options, Tuning& tuning) {
  const Compiler compiler(options, &tuning);
  return compiler.to_model(compiler.plan(import_graph(source, options)));
}

Model compile_with(const Schedule& schedule, const CompileOptions& options, Tuning& tuning) {
  const Compiler compiler(options, &tuning);
  return compiler.to_model(compiler.plan(schedule));
}

Model compile_graph(Graph graph, const CompileOptions& options) {
  const Compiler compiler(options);
  return compiler.to_model(compiler.plan(std::move(graph)));
}

Model build(const Schedule& schedule, const CompileOptions& options) {
  const Compiler compiler(options);
  return compiler.to_model(compiler.plan(schedule));
}

std::string emit(const OnnxSource& source, std::string_view stage, const CompileOptions& options) {
  const Compiler compiler(options);
  check_stage(stage);
  return compiler.to_text(compiler.plan(import_graph(source, options)), stage);
}

std::string emit(const Schedule& schedule, std::string_view stage, const CompileOptions& options) {
  const Compiler compiler(options);
  check_stage(stage);
  return compiler.to_text(compiler.plan(schedule), stage);
}

}  // namespace kiln
