#include "targets/gpu/back_end.h"

#include "support/integer.h"
#include "support/os/build_id.h"
#include "targets/cuda/dialect.h"
#include "targets/cuda/machine.h"
#include "targets/cuda/nvrtc.h"
#include "targets/cuda/nvrtc_library.h"

namespace kiln {
namespace {

class CudaTarget : public gpu::GpuTarget {
 public:
  explicit CudaTarget(std::string_view text) : device_(cuda::parse_machine(text)) {}

  const TargetInfo& info() const override { return device_.info; }
  std::string tools() const override { return build_id_at(cuda::find_nvrtc_symbol("nvrtcCompileProgram")); }

  // Tensor cores are as fast with sums in float32, so the precisions mixed and fp16 are the same.
  GraphSettings graph_settings() const override {
    GraphSettings settings = {.packs_inputs = true, .keeps_halves = true, .half = HalfUse::Operands};
    // An operand is laid out in the 16 bytes that one copy takes, which is half of an instruction's depth.
    settings.dots = info().dot_instructions;
    for (DotInstruction& dot : settings.dots) dot.depth /= 2;
    return settings;
  }

  void link(const std::vector<EntryPoint>& entries, runtime::Program& program) const override {
    std::string code;
    const auto add = [&](const std::string& part) {
      const runtime::CodeRange range{code.size(), part.size()};
      code += part;
      code.resize(round_up(std::ssize(code), 8));
      return range;
    };
    for (const EntryPoint& entry : entries) {
      runtime::Kernel& kernel = program.kernels.emplace_back(entry.description);
      kernel.cubin = add(entry.code);
      kernel.source = add(entry.attachments[0] + '\0');
    }
    program.features = {device_.arch};
    program.code = to_array(code);
  }

 private:
  bool overlays_shared() const override { return true; }
  size_t most_arguments() const override { return 512; }

  void write_code(const GpuKernel& kernel, const std::vector<Expr>& dims, CodeForm form,
                  EntryPoint& entry) const override {
    gpu::KernelSource source = cuda::print_kernel(kernel, dims, info());
    if (form == CodeForm::Source) {
      entry.code = std::move(source.kernel);
      entry.attachments = std::move(source.definitions);
      return;
    }
    const std::string text = gpu::join_sources({source});
    if (form == CodeForm::Assembly) {
      const cuda::Binary binary = cuda::compile_with_nvrtc(text, device_.arch);
      entry.code = fmt::format("/*\n{}*/\n{}", binary.log, binary.ptx);
      return;
    }
    const auto compile = [&] {
      const cuda::Binary binary = cuda::compile_with_nvrtc(text, device_.arch);
      return binary.ptx + '\0' + binary.cubin;
    };
    const std::string both = code_store() != nullptr ? code_store()->recall_or(text, compile) : compile();
    entry.code = both.substr(both.find('\0') + 1);
    entry.attachments = {both.substr(0, both.find('\0'))};
  }

  cuda::Machine device_;
};

}  // namespace

std::unique_ptr<Target> make_cuda_target(std::string_view text) { return std::make_unique<CudaTarget>(text); }

}  // namespace kiln
