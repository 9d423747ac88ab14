// The target `cuda`: prints each kernel as CUDA C, and compiles it with NVRTC. A program has a cubin of each
// kernel for each architecture, and the oldest one's PTX, which the driver compiles for any later chip.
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
      for (const std::string& cubin : std::span(entry.attachments).subspan(1)) {
        kernel.later_cubins.push_back(add(cubin));
      }
    }
    program.features = device_.archs;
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
      const cuda::Binary binary = cuda::compile_with_nvrtc(text, device_.archs[0]);
      entry.code = fmt::format("/*\n{}*/\n{}", binary.log, binary.ptx);
      return;
    }
    // The oldest architecture's PTX serves every chip that has no cubin.
    cuda::Binary oldest = binary_for(text, device_.archs[0]);
    entry.code = std::move(oldest.cubin);
    entry.attachments = {std::move(oldest.ptx)};
    for (const std::string& arch : std::span(device_.archs).subspan(1)) {
      entry.attachments.push_back(binary_for(text, arch).cubin);
    }
  }

  cuda::Binary binary_for(const std::string& text, const std::string& arch) const {
    const auto compile = [&] {
      const cuda::Binary binary = cuda::compile_with_nvrtc(text, arch);
      return binary.ptx + '\0' + binary.cubin;
    };
    const std::string both =
        code_store() != nullptr ? code_store()->recall_or(arch + '\n' + text, compile) : compile();
    const size_t end_of_ptx = both.find('\0');
    return {.cubin = both.substr(end_of_ptx + 1), .ptx = both.substr(0, end_of_ptx)};
  }

  cuda::Machine device_;
};

}  // namespace

std::unique_ptr<Target> make_cuda_target(std::string_view text) { return std::make_unique<CudaTarget>(text); }

}  // namespace kiln
