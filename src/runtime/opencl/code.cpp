#include "runtime/opencl/code.h"

#include "runtime/opencl/build.h"
#include "runtime/opencl/limits.h"
#include "runtime/sizes.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime::opencl {

Code::Code(const Program& program) : program_(program), context_(Context::of(chosen_device())) {
  check_program_fits(context_.device(), program);
  if (!program.kernels.empty()) build();
  upload_weights();
}

void Code::build() {
  if (program_.code.size() == 0) fail("the program is malformed: it has kernels, but no code");
  const std::string_view code = text_of(bytes_of(program_.code));
  const std::vector<Kernel>& kernels = program_.kernels;
  // On a GPU each kernel is built by itself, since phones' compilers hang or crash on a whole model. On a CPU
  // all are built together, since its compiler takes longer to start than to build a kernel.
  const bool is_parted = context_.device().traits.is_gpu && kernels[0].source.size > 0;
  const auto by_itself = [&](const Kernel& kernel) {
    const auto own = code.substr(kernel.source.offset, kernel.source.size);
    return Unit{fmt::format("{}{}", code.substr(0, kernels[0].source.offset), own), {&kernel, 1}};
  };
  built_ = build_programs(context_,
                          is_parted ? map(kernels, by_itself) : std::vector{Unit{std::string(code), kernels}},
                          program_.features);
}

void Code::upload_weights() {
  // A size that is not fixed counts as negative, which no weight's may be.
  const SizeTable fixed{.sizes = map(fixed_sizes(program_), [](auto size) { return size.value_or(-1); })};
  const Run any_run{.program = program_, .table = &fixed};
  const std::byte* const data = program_.weights.data();

  weights_ = map(program_.slots, [&](const Slot& slot) {
    if (slot.kind != Slot::Kind::Weight) return Memory();
    return context_.make_buffer("a weight", any_run.value(slot.bytes), data + any_run.offset_of(slot));
  });
  constant_images_ = map(program_.images, [&](const Image& image) {
    if (!image.is_constant) return Memory();
    return context_.make_image(image.dtype, any_run.value(image.width), any_run.value(image.height),
                               data + any_run.value(image.offset));
  });
}

}  // namespace kiln::runtime::opencl
