#include "runtime/opencl/limits.h"

#include <algorithm>
#include <utility>

#include "runtime/sizes.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln::runtime::opencl {
namespace {

std::string_view hint_for_missing(std::string_view extension) {
  if (extension == "cl_khr_fp16")
    return "compile it with the precision mixed, and the target attribute fp16=0";
  if (extension == "cl_khr_integer_dot_product") return "compile it with the target attribute int8_dot=0";
  return "choose another device, or compile it for cpu";
}

void check_extensions(const Device& device, const Program& program) {
  for (const std::string& extension : program.features) {
    if (contains(device.extensions, extension)) continue;
    fail("the model needs {}, which the device '{}' lacks\n  hint: {}", extension, device.name,
         hint_for_missing(extension));
  }
}

/// Calls `visit` with each name and number in some OpenCL C.
void for_each_word(std::string_view code, const auto& visit) {
  const auto is_in_word = [](char letter) {
    return letter == '_' || ('0' <= letter && letter <= '9') || ('a' <= letter && letter <= 'z') ||
           ('A' <= letter && letter <= 'Z');
  };
  for (auto end = code.begin(); end != code.end();) {
    const auto start = std::find_if(end, code.end(), is_in_word);
    end = std::find_if_not(start, code.end(), is_in_word);
    if (start != end) visit(std::string_view(start, end));
  }
}

/// Such as `long`, `ulong4` or `1L`.
bool is_int64_word(std::string_view word) {
  if ('0' <= word[0] && word[0] <= '9') return word.ends_with('L');
  const std::string_view scalar = word.substr(0, word.find_last_not_of("0123456789") + 1);
  return scalar == "long" || scalar == "ulong";
}

// A .kiln file does not record whether its kernels use 64-bit integers, or how many images each reads and
// writes. So these two checks look for the words in its OpenCL C.

void check_int64(const Device& device, std::string_view code) {
  if (device.traits.has_int64) return;
  for_each_word(code, [&](std::string_view word) {
    if (!is_int64_word(word)) return;
    fail(
        "the model needs 64-bit integers, which the device '{}' lacks\n"
        "  hint: compile it with the target attribute int64=0",
        device.name);
  });
}

void check_image_counts(const Device& device, const Kernel& kernel, std::string_view code) {
  const size_t head = code.find(fmt::format(" {}(", kernel.symbol), kernel.source.offset);
  if (head == std::string_view::npos) return;  // Building it will say that it is missing.
  int reads = 0;
  int writes = 0;
  for_each_word(code.substr(head, code.find('{', head) - head), [&](std::string_view word) {
    reads += word == "__read_only" ? 1 : 0;
    writes += word == "__write_only" ? 1 : 0;
  });
  const Traits& most = device.traits;
  if (reads <= most.max_read_images && writes <= most.max_written_images) return;
  fail(
      "kernel '{0}' reads {1} images and writes {2}, and the device '{3}' allows {4} and {5}\n"
      "  hint: compile the model with the target attributes max_read_images={4},max_written_images={5}",
      kernel.symbol, reads, writes, device.name, most.max_read_images, most.max_written_images);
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
  const std::string_view code = text_of(bytes_of(program.code));
  check_int64(device, code);
  const auto fixed = fixed_sizes(program);
  for (const Image& image : program.images) {
    check_image_fits(device, fixed[image.width].value_or(1), fixed[image.height].value_or(1));
  }
  for (const Kernel& kernel : program.kernels) {
    check_group(device, kernel, device.traits.max_threads);
    check_local_memory(device, kernel, kernel.shared_bytes);
    if (!program.images.empty()) check_image_counts(device, kernel, code);
  }
}

BuiltKernel describe_built(const Device& device, const Kernel& kernel, cl_kernel built) {
  const auto get = api().clGetKernelWorkGroupInfo;
  const std::string action = fmt::format("describe kernel '{}'", kernel.symbol);
  return {&kernel,
          static_cast<int64_t>(query<size_t>(action, get, built, device.id, CL_KERNEL_WORK_GROUP_SIZE)),
          query<cl_ulong>(action, get, built, device.id, CL_KERNEL_LOCAL_MEM_SIZE)};
}

void check_kernels_fit(const Device& device, std::vector<BuiltKernel> kernels) {
  // The strictest first, so that one hint serves them all.
  std::ranges::sort(kernels, {},
                    [](const BuiltKernel& built) { return std::pair(built.largest_group, built.kernel); });
  for (const BuiltKernel& built : kernels) check_group(device, *built.kernel, built.largest_group);
  for (const BuiltKernel& built : kernels) check_local_memory(device, *built.kernel, built.local_bytes);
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
