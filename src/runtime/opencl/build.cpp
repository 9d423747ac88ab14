#include "runtime/opencl/build.h"

#include "runtime/cache_entry.h"
#include "runtime/opencl/limits.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/parallel.h"

namespace kiln::runtime::opencl {
namespace {

/// No fast math: NaN and infinity must come through. No warnings: some drivers print them.
std::string options_for(const Device& device, const std::vector<std::string>& extensions) {
  // A quotient may otherwise be 2.5 ulps out, and floor(6.0f / 3.0f) be 1. Not every device can do better.
  const auto floats = query<cl_device_fp_config>("describe a device", api().clGetDeviceInfo, device.id,
                                                 CL_DEVICE_SINGLE_FP_CONFIG);
  const bool divides_exactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  // Compilers declare the functions of this extension only for the later language.
  const bool needs_3 = contains(extensions, "cl_khr_integer_dot_product");
  return fmt::format("-cl-std=CL{} -w{}", needs_3 ? "3.0" : "1.2",
                     divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

cl_int build(const Device& device, cl_program program, const std::string& options) {
  return api().clBuildProgram(program, 1, &device.id, options.c_str(), nullptr, nullptr);
}

Owned<cl_program> from_source(const Context& context, std::string_view source, const std::string& options) {
  const Device& device = context.device();
  const char* text = source.data();
  const size_t length = source.size();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(api().clCreateProgramWithSource(context.handle(), 1, &text, &length, &status));
  check(status, "take the model's code");
  status = build(device, program.get(), options);
  if (status != CL_SUCCESS) {
    fail("OpenCL cannot build the model's code for '{}': {}\n{}", device.name, status_name(status),
         query<std::string>("read the log of a failed build", api().clGetProgramBuildInfo, program.get(),
                            device.id, CL_PROGRAM_BUILD_LOG));
  }
  return program;
}

/// Null if the driver refuses it, as one may after an update that kept its version.
Owned<cl_program> from_binary(const Context& context, std::string_view binary, const std::string& options) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t length = binary.size();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(api().clCreateProgramWithBinary(context.handle(), 1, &context.device().id,
                                                            &length, &bytes, nullptr, &status));
  if (status != CL_SUCCESS || build(context.device(), program.get(), options) != CL_SUCCESS) return nullptr;
  return program;
}

/// Empty if the driver gives out none.
std::string binary_of(cl_program program) {
  constexpr std::string_view kAction = "give out the built code";
  std::string binary(query<size_t>(kAction, api().clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  if (binary.empty()) return binary;
  char* destination = binary.data();
  check(api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(destination),
                               static_cast<void*>(&destination), nullptr),
        kAction);
  return binary;
}

}  // namespace

std::vector<Owned<cl_program>> build_programs(const Context& context, const std::vector<Unit>& units,
                                              const std::vector<std::string>& extensions) {
  const Device& device = context.device();
  const auto cache = DiskCache::open(DiskCache::Shelf::OpenCl);
  const std::string options = options_for(device, extensions);
  std::vector<std::vector<BuiltKernel>> built(units.size());
  std::atomic<bool> has_stored = false;
  auto programs = map_in_parallel(units.size(), [&](size_t i) {
    const Unit& unit = units[i];
    std::optional<CacheEntry> entry;
    if (cache) entry.emplace(CacheEntry(*cache, {unit.source, options, device.name, device.driver}));
    const auto binary = entry ? entry->load() : std::nullopt;
    Owned<cl_program> program = binary ? from_binary(context, *binary, options) : nullptr;
    const bool is_new = program == nullptr;
    if (is_new) program = from_source(context, unit.source, options);
    // Mali compiles a kernel only when it is created, so a binary is worth keeping only after this.
    built[i] = map(unit.kernels, [&](const Kernel& kernel) {
      return describe_built(device, kernel, make_kernel(program.get(), kernel.symbol).get());
    });
    if (is_new && entry && cache->can_store()) {
      entry->store(binary_of(program.get()));
      has_stored = true;
    }
    return program;
  });
  if (has_stored) cache->trim();
  std::vector<BuiltKernel> kernels;
  for (const auto& of_unit : built) append(kernels, of_unit);
  check_kernels_fit(device, kernels);
  return programs;
}

Owned<cl_kernel> make_kernel(cl_program program, const std::string& symbol) {
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel(api().clCreateKernel(program, symbol.c_str(), &status));
  check(status, fmt::format("load kernel '{}'", symbol));
  return kernel;
}

}  // namespace kiln::runtime::opencl
