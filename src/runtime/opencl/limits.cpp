#include "runtime/opencl/limits.h"

#include <utility>

#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln::runtime::opencl {
namespace {

void check_extensions(const Device& device, const Program& program) {
  for (const std::string& extension : program.features) {
    if (contains(device.extensions, extension)) continue;
    fail("the model needs {}, which the device '{}' lacks\n  hint: {}", extension, device.name,
         extension == "cl_khr_fp16" ? "compile it with the precision mixed, and the target attribute fp16=0"
                                    : "choose another device, or compile it for cpu");
  }
}

void check_group(const Device& device, const Kernel& kernel, int64_t most) {
  const auto [x, y, z] = kernel.group;
  const int64_t threads = checked_mul(checked_mul(x, y), z);
  for (size_t axis = 0; axis < 3; ++axis) {
    if (kernel.group[axis] > device.max_group[axis]) most = std::min<int64_t>(most, device.max_group[axis]);
  }
  if (threads <= most) return;
  fail(
      "kernel '{}' runs in groups of {} x {} x {} threads, and the device '{}' allows it {}\n"
      "  hint: compile the model with the target attribute max_threads={}",
      kernel.symbol, x, y, z, device.name, most, most);
}

void check_local_memory(const Device& device, const Kernel& kernel, uint64_t bytes) {
  const int64_t most = device.traits.local_memory;
  if (std::cmp_less_equal(bytes, most)) return;
  fail(
      "kernel '{}' needs {} bytes of local memory, and the device '{}' has {}\n"
      "  hint: compile the model with the target attribute local_memory={} or less",
      kernel.symbol, bytes, device.name, most, most);
}

}  // namespace

void check_program_fits(const Device& device, const Program& program) {
  check_extensions(device, program);
  const auto fixed = fixed_sizes(program);
  for (const Image& image : program.images) {
    check_image_fits(device, fixed[image.width].value_or(1), fixed[image.height].value_or(1));
  }
  for (const Kernel& kernel : program.kernels) {
    check_group(device, kernel, device.traits.max_threads);
    check_local_memory(device, kernel, kernel.shared_bytes);
  }
}

void check_kernel_fits(const Device& device, const Kernel& kernel, cl_kernel built) {
  const auto get = api().clGetKernelWorkGroupInfo;
  const std::string action = fmt::format("describe kernel '{}'", kernel.symbol);
  check_group(device, kernel,
              static_cast<int64_t>(query<size_t>(action, get, built, device.id, CL_KERNEL_WORK_GROUP_SIZE)));
  check_local_memory(device, kernel,
                     query<cl_ulong>(action, get, built, device.id, CL_KERNEL_LOCAL_MEM_SIZE));
}

void check_image_fits(const Device& device, int64_t width, int64_t height) {
  const Traits& most = device.traits;
  if (most.max_image_width == 0) {
    fail(
        "the model keeps tensors in images, which the device '{}' does not support\n"
        "  hint: compile it for opencl, which uses buffers",
        device.name);
  }
  if (width <= most.max_image_width && height <= most.max_image_height) return;
  fail(
      "the model needs an image of {0} x {1}, and the device '{2}' allows {3} x {4}\n"
      "  hint: compile it with the target attributes max_image_width={3},max_image_height={4}",
      width, height, device.name, most.max_image_width, most.max_image_height);
}

}  // namespace kiln::runtime::opencl
