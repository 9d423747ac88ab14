// The targets `opencl` and `adreno`, which differ in their defaults and in that `adreno` keeps tensors in
// images. A program holds OpenCL C, which the device's driver builds on loading.
#include "targets/gpu/back_end.h"

#include "support/containers.h"
#include "support/error.h"
#include "targets/adreno/images.h"
#include "targets/opencl/dialect.h"
#include "targets/opencl/machine.h"
#include "targets/opencl/without_int64.h"

namespace kiln {
namespace {

class OpenClTarget : public gpu::GpuTarget {
 public:
  OpenClTarget(std::string_view text, Precision precision)
      : device_(opencl::parse_machine(text)), precision_(precision) {
    if (precision == Precision::Fp16 && !device_.has_half) {
      fail(
          "the precision fp16 needs the extension cl_khr_fp16, which the target '{}' lacks\n"
          "  hint: the precision mixed needs no extension",
          info().name);
    }
  }

  const TargetInfo& info() const override { return device_.info; }

  GraphSettings graph_settings() const override {
    // F(4x4) takes more registers than a GPU's thread has, and even F(2x2) more digits than float16 has.
    const bool takes_winograd = !info().has_fast_shared && precision_ != Precision::Fp16;
    // Attention is merged into one kernel only where its scores can stay in fast shared memory.
    const int64_t cached_bytes = info().has_fast_shared ? 0 : std::numeric_limits<int64_t>::max();
    return {.winograd = {.largest_side = takes_winograd ? 2 : 0},
            .dots = info().dot_instructions,
            .packs_inputs = true,
            .keeps_halves = true,
            .rounds_loosely = true,
            .merging = {.cached_bytes = cached_bytes},
            .half = precision_ == Precision::Fp16 ? HalfUse::Sums : HalfUse::Storage,
            .shares_storage = !info().has_images};
  }

  void choose_memories(Plan& plan, ChooseForStage choose) const override {
    if (!device_.has_int64) opencl::narrow_constants(plan);
    if (info().has_images) adreno::keep_in_images(plan, info(), choose);
  }

  void link(const std::vector<EntryPoint>& entries, runtime::Program& program) const override {
    const auto sources = map(
        entries, [](const EntryPoint& entry) { return gpu::KernelSource{entry.attachments, entry.code}; });
    for (const gpu::KernelSource& source : sources) {
      for (const std::string& extension : opencl::extensions_of(source)) {
        append_unique(program.features, extension);
      }
    }
    const std::string code = gpu::join_sources(sources);
    program.kernels = map(entries, &EntryPoint::description);
    // Find each kernel's text in the source. They follow the definitions, with one newline between each two.
    for (size_t i = entries.size(), end = code.size(); i-- > 0; end = program.kernels[i].source.offset - 1) {
      program.kernels[i].source = {end - entries[i].code.size(), entries[i].code.size()};
    }
    program.code = to_array(code);
  }

 private:
  bool has_half_arithmetic() const override { return precision_ == Precision::Fp16; }

  // The standard promises 1024 bytes of arguments.
  size_t most_arguments() const override { return 128; }

  void write_code(const GpuKernel& kernel, const std::vector<Expr>& dims, CodeForm form,
                  EntryPoint& entry) const override {
    if (form == CodeForm::Assembly) {
      fail("OpenCL is compiled by the device's driver, so there is no 'asm'; emit 'source'");
    }
    adreno::check_image_counts(kernel.inputs, kernel.outputs, info());
    gpu::KernelSource source = opencl::print_kernel(kernel, dims, has_half_arithmetic(), device_.has_int64);
    entry.code = std::move(source.kernel);
    entry.attachments = std::move(source.definitions);
  }

  opencl::Machine device_;
  Precision precision_;
};

}  // namespace

std::unique_ptr<Target> make_opencl_target(std::string_view text, Precision precision) {
  return std::make_unique<OpenClTarget>(text, precision);
}

}  // namespace kiln
