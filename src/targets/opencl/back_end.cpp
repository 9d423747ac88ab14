#include "targets/gpu/back_end.h"

#include "support/containers.h"
#include "support/error.h"
#include "targets/gpu/rules/common.h"
#include "targets/opencl/dialect.h"
#include "targets/opencl/target.h"

namespace kiln {
namespace {

class OpenClTarget : public gpu::GpuTarget {
 public:
  OpenClTarget(std::string_view text, Precision precision)
      : device_(opencl::parse_target(text)), precision_(precision) {
    if (precision == Precision::Fp16 && !device_.has_half) {
      fail(
          "the precision fp16 needs the extension cl_khr_fp16, which the target '{}' lacks\n"
          "  hint: the precision mixed needs no extension",
          info().name);
    }
  }

  const TargetInfo& info() const override { return device_.info; }

  GraphChoices graph_choices() const override {
    // F(4x4) takes more registers than a GPU's thread has, and more digits than float16 has.
    int64_t tile = gpu::is_a_cpu(info()) && precision_ == Precision::Fp32 ? 4 : 2;
    if (info().has_fast_shared || precision_ == Precision::Fp16) tile = 0;
    return {.winograd = {.largest_side = tile},
            .packs_inputs = true,
            .keeps_halves = !gpu::is_a_cpu(info()),
            .rounds_loosely = true,
            .fusion = {.chain_bytes = info().has_fast_shared ? 0 : std::numeric_limits<int64_t>::max()},
            .half = precision_ == Precision::Fp16 ? HalfUse::Sums : HalfUse::Storage};
  }

  void link(const std::vector<EntryPoint>& entries, runtime::Program& program) const override {
    const auto sources = map(
        entries, [](const EntryPoint& entry) { return gpu::KernelSource{entry.attachments, entry.code}; });
    for (const gpu::KernelSource& source : sources) {
      for (const std::string& extension : opencl::extensions_of(source)) {
        append_unique(program.features, extension);
      }
    }
    program.kernels = map(entries, &EntryPoint::description);
    program.code = to_array(gpu::join_sources(sources));
  }

 private:
  bool has_half_arithmetic() const override { return precision_ == Precision::Fp16; }

  // The least that the standard allows a device.
  size_t most_arguments() const override { return 128; }

  void write_code(const GpuKernel& kernel, const std::vector<Expr>& dims, CodeForm form,
                  EntryPoint& entry) const override {
    if (form == CodeForm::Assembly) {
      fail("OpenCL is compiled by the device's driver, so there is no 'asm'; emit 'source'");
    }
    gpu::KernelSource source = opencl::print_kernel(kernel, dims, has_half_arithmetic());
    entry.code = std::move(source.kernel);
    entry.attachments = std::move(source.definitions);
  }

  opencl::Target device_;
  Precision precision_;
};

}  // namespace

std::unique_ptr<Target> make_opencl_target(std::string_view text, Precision precision) {
  return std::make_unique<OpenClTarget>(text, precision);
}

}  // namespace kiln
