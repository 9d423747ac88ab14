#include "targets/gpu/back_end.h"

#include "ir/printer.h"
#include "lower/gpu/passes.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/gpu/rules.h"

namespace kiln::gpu {
namespace {

/// A schedule may ask for any texture. Sides that are symbolic are checked when a run brings them.
void check_texture(const Buffer& texture, const TargetInfo& target) {
  if (!target.has_images) {
    fail("'{}' is a texture, which this target does not have; use adreno", texture.name());
  }
  const auto [height, width] = image_size(texture);
  if (width.as_int() > target.max_image_width || height.as_int() > target.max_image_height) {
    fail("'{}' is a texture of {} x {} texels, but the target allows {} x {}\n  hint: choose another scope",
         texture.name(), to_string(width), to_string(height), target.max_image_width,
         target.max_image_height);
  }
}

}  // namespace

std::vector<int64_t> GpuTarget::panel_widths(const Stage& stage) const {
  return gpu::panel_widths(stage, info());
}
int64_t GpuTarget::reduction_parts(const Stage& stage) const { return gpu::reduction_parts(stage, info()); }
std::span<const Rule> GpuTarget::rules() const { return gpu::rules(); }

std::vector<EntryPoint> GpuTarget::generate(const Function& function, const std::vector<Expr>& dims,
                                            CodeForm form) const {
  const GpuLimits limits{.max_threads = info().max_threads,
                         .shared_bytes = info().shared_bytes,
                         .warp_size = info().warp_size,
                         .has_async_copies = info().has_async_copies,
                         .has_half_arithmetic = has_half_arithmetic(),
                         .overlays_shared = overlays_shared()};
  return map(lower_for_gpu(function, limits), [&](const GpuKernel& kernel) {
    for (const Buffer& texture : filter(kernel.outputs, is_texture)) check_texture(texture, info());
    const size_t arguments = kernel.inputs.size() + kernel.outputs.size() + dims.size();
    if (arguments > most_arguments()) {
      fail<UnsupportedError>("it takes {} tensors and dimensions, and the target allows a kernel {}",
                             arguments, most_arguments());
    }
    EntryPoint entry{
        {.symbol = kernel.function.name, .shared_bytes = static_cast<uint32_t>(kernel.shared.bytes)},
        kernel.inputs,
        kernel.outputs,
        kernel.grid};
    std::ranges::copy(kernel.group, entry.description.group.begin());
    if (form == CodeForm::Lowered) {
      entry.code = to_string(kernel.function);
    } else {
      write_code(kernel, dims, form, entry);
    }
    return entry;
  });
}

Array GpuTarget::to_array(std::string_view code) {
  Array array(DType::U8, {std::ssize(code)});
  std::ranges::copy(bytes_of(code), array.data());
  return array;
}

}  // namespace kiln::gpu
