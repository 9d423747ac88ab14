// The target `cpu`: lowers each scheduled function, compiles it with LLVM, and links the objects into one
// shared object.
#include "ir/printer.h"
#include "ir/verifier.h"
#include "lower/pipeline.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/cpu/codegen.h"
#include "targets/cpu/dots.h"
#include "targets/cpu/rules.h"
#include "targets/target.h"

namespace kiln {
namespace {

class CpuTarget : public Target {
 public:
  explicit CpuTarget(std::string_view text) : cpu_(cpu::parse_machine(text)) {}

  const TargetInfo& info() const override { return cpu_.info; }
  std::string tools() const override { return cpu::llvm_build_id(); }
  GraphSettings graph_settings() const override {
    return {
        .winograd = {.largest_side = 6, .takes_any_window = true},
        .dots = info().dot_instructions,
        .rounds_in_blocks = true,
        .has_channel_vectors = true,
        .merging = {.cached_bytes = info().l2_bytes / 2, .follows_results = true, .chains_windows = true}};
  }
  std::vector<int64_t> panel_widths(const Stage& stage) const override {
    return cpu::panel_widths(stage, info());
  }
  int64_t reduction_parts(const Stage& stage) const override { return cpu::reduction_parts(stage); }
  std::span<const Rule> rules() const override { return cpu::rules(); }

  std::vector<EntryPoint> generate(const Function& function, const std::vector<Expr>& dims,
                                   CodeForm form) const override {
    const Function lowered = lower_for_cpu(function);
    if (const auto fault = find_fault(lowered)) {
      fail<InternalError>("internal error: after lowering, {}", fault->message());
    }
    EntryPoint entry{{function.name}, function.inputs, function.outputs};
    if (form == CodeForm::Lowered) {
      entry.code = to_string(lowered);
      return {entry};
    }
    // A file then requires an extension only if one of its kernels uses it.
    const cpu::Machine needed = cpu::as_needed_by(lowered, cpu_);
    cpu::KernelCode code = cpu::generate_code(lowered, dims, needed, form, code_store());
    if (form == CodeForm::Binary) entry.attachments = needed.extensions;
    entry.code = std::move(code.code);
    entry.scratch_bytes = code.scratch_bytes;
    entry.worker_scratch_bytes = code.worker_scratch_bytes;
    return {entry};
  }

  void link(const std::vector<EntryPoint>& entries, runtime::Program& program) const override {
    program.features = cpu_.arch.features;
    for (const EntryPoint& entry : entries) {
      for (const std::string& extension : entry.attachments) append_unique(program.features, extension);
    }
    program.kernels = map(entries, &EntryPoint::description);
    program.code =
        entries.empty() ? Array(DType::U8, {0}) : cpu::link_objects(map(entries, &EntryPoint::code), cpu_);
  }

 private:
  cpu::Machine cpu_;
};

}  // namespace

std::unique_ptr<Target> make_cpu_target(std::string_view text) { return std::make_unique<CpuTarget>(text); }

}  // namespace kiln
