// The interface between the pipeline and a back end: what the graph passes should do for it, its scheduling
// rules, and its code generator.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "compute/stage.h"
#include "graph/groups/merge_groups.h"
#include "graph/groups/narrow_precision.h"
#include "graph/passes/passes.h"
#include "kiln/compile.h"
#include "plan/plan.h"
#include "runtime/program.h"
#include "targets/code_form.h"
#include "targets/code_store.h"

namespace kiln {

/// The code of one launch.
struct EntryPoint {
  runtime::Kernel description;
  /// Among the function's parameters, or temporaries that pass between its launches.
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  // In terms of the function's dimensions.
  std::array<Expr, 3> grid = {0, 0, 0};
  Expr scratch_bytes = 0;
  Expr worker_scratch_bytes = 0;

  std::string code;
  /// What `link` needs besides: the definitions before OpenCL C, the PTX beside a cubin, or the extensions
  /// that a CPU must have.
  std::vector<std::string> attachments;
};

/// What the graph passes should do for a target.
struct GraphSettings {
  WinogradLimits winograd;
  /// The instructions whose operands the passes lay out, best first.
  std::vector<DotInstruction> dots;
  /// Whether activations may be rounded to int8 in blocks, where a model allows that.
  bool rounds_in_blocks = false;
  /// Whether a convolution's filters are worth packing in each run, if they are inputs.
  bool packs_inputs = false;
  /// Whether products read a model's own float16 as it is.
  bool keeps_halves = false;
  /// Whether float32 division and square roots may be a few ulps off.
  bool rounds_loosely = false;
  /// Whether kernels take vectors along the channels, and gain from graphs that are laid out for that.
  bool has_channel_vectors = false;
  MergeLimits merging;
  HalfUse half = HalfUse::Storage;
  /// Whether a tensor may lie within another. One that does cannot be an image.
  bool shares_storage = true;
};

/// Takes one of `options`, which are best first, for a stage. `nodes` are those whose kernels it affects.
using ChooseForStage =
    FunctionRef<int64_t(std::string_view kind, const Stage& stage, const std::vector<std::string>& nodes,
                        const std::vector<int64_t>& options)>;

/// All that the pipeline asks of a machine. Several threads may use it at once.
class Target {
 public:
  virtual ~Target() = default;

  virtual const TargetInfo& info() const = 0;
  /// Names the exact build of whatever, besides Kiln, makes the code.
  virtual std::string tools() const { return {}; }
  virtual GraphSettings graph_settings() const = 0;
  /// How many columns of weights the rule for this stage can read side by side, best first.
  virtual std::vector<int64_t> panel_widths(const Stage& stage) const = 0;
  /// Into how many parts a long reduction should be split, so that they can run in parallel. For a matmul
  /// that is split-K. An answer below 2 leaves it whole.
  virtual int64_t reduction_parts(const Stage& stage) const = 0;
  /// In the order in which they are tried. The last takes anything.
  virtual std::span<const Rule> rules() const = 0;

  /// Once the kernels are scheduled, moves tensors to whatever kinds of memory the machine has beside
  /// buffers.
  virtual void choose_memories(Plan& /*plan*/, ChooseForStage /*choose*/) const {}

  /// The launches of a scheduled function, in order. Each is passed all of `dims`.
  virtual std::vector<EntryPoint> generate(const Function& function, const std::vector<Expr>& dims,
                                           CodeForm form) const = 0;
  /// Gives the program its kernels and their code.
  virtual void link(const std::vector<EntryPoint>& entries, runtime::Program& program) const = 0;

  /// Makes `generate` look for each binary in the store before it compiles.
  void keep_code_in(const CodeStore* store) { code_store_ = store; }

 protected:
  /// Null if there is none.
  const CodeStore* code_store() const { return code_store_; }

 private:
  const CodeStore* code_store_ = nullptr;
};

std::unique_ptr<Target> make_target(std::string_view text, Precision precision = Precision::Fp32);

// Each in its own folder.
std::unique_ptr<Target> make_cpu_target(std::string_view text);
std::unique_ptr<Target> make_opencl_target(std::string_view text, Precision precision);
std::unique_ptr<Target> make_cuda_target(std::string_view text);

}  // namespace kiln
