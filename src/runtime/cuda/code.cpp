#include "runtime/cuda/code.h"

#include <algorithm>

#include "runtime/cuda/backend.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime::cuda {
namespace {

/// The oldest first.
std::vector<int> archs_of(const Program& program) {
  const auto archs =
      map(program.features, [](const std::string& name) { return parse_arch(name).value_or(0); });
  if (archs.empty() || archs[0] == 0 ||
      std::ranges::adjacent_find(archs, std::greater_equal()) != archs.end()) {
    fail("the program is malformed: it does not name CUDA architectures, from the oldest to the newest");
  }
  return archs;
}

/// Whether the driver has refused a cubin as not meant for it or its chip. Embedded chips take only their
/// own, and a driver takes none from a later major version of NVRTC.
bool is_incompatible(Status status) {
  return status == Status::NoBinaryForGpu || status == Status::InvalidImage ||
         status == Status::UnsupportedPtxVersion || status == Status::InvalidSource;
}

/// A cubin runs on its own chip and on the later ones of that generation, as sm_80's does on sm_86.
bool cubin_runs_on(int arch, const Device& device) {
  return arch <= device.arch && arch / 10 == device.arch / 10;
}

void check_device(const Program& program, int arch, const Device& device) {
  if (arch <= device.arch) return;
  fail(
      "the model was compiled for '{}', and the {} is an older chip, sm_{}\n"
      "  hint: compile it on this machine, or for cuda:arch=sm_{}",
      program.target, device.name, device.arch, device.arch);
}

}  // namespace

Code::Code(const Program& program) : program_(program), device_(chosen_device()) {
  const std::vector<int> archs = archs_of(program);
  check_device(program, archs[0], device_);
  context_ = primary_context(device_.ordinal);
  const ContextScope scope(context_);
  for (const Kernel& kernel : program.kernels) load_kernel(kernel, archs);
  upload_weights();
}

std::unique_ptr<Backend> Code::make_backend() const {
  const ContextScope scope(context_);
  return std::make_unique<CudaBackend>(*this);
}

void Code::load_kernel(const Kernel& kernel, std::span<const int> archs) {
  const auto cubins = concatenated({kernel.cubin}, kernel.later_cubins);
  if (cubins.size() != archs.size()) {
    fail("the program is malformed: kernel '{}' has {} cubins for {} architectures", kernel.symbol,
         cubins.size(), archs.size());
  }
  if (kernel.shared_bytes > device_.shared_bytes) {
    fail(
        "kernel '{0}' needs {1} bytes of shared memory, and the {2} allows a block {3}\n"
        "  hint: compile the model with the target attribute shared_memory={3} or less",
        kernel.symbol, kernel.shared_bytes, device_.name, device_.shared_bytes);
  }
  const auto load = [&](CUmod_st** module, const CodeRange& range) {
    if (range.size == 0) fail("the program is malformed: kernel '{}' lacks its cubin or PTX", kernel.symbol);
    // The copy is aligned as ELF needs, wherever the code lies in a file, and ends in a NUL as PTX does.
    const std::string image(text_of(bytes_of(program_.code).subspan(range.offset, range.size)));
    return driver().module_load.unchecked(module, image.c_str());
  };

  // The newest cubin that the chip and the driver take is the best. PTX runs on any later chip, but the
  // driver must compile it, so it comes last.
  CUmod_st* module = nullptr;
  Status status = Status::NoBinaryForGpu;
  for (size_t i = archs.size(); i-- > 0 && is_incompatible(status);) {
    if (cubin_runs_on(archs[i], device_)) status = load(&module, cubins[i]);
  }
  if (is_incompatible(status)) status = load(&module, kernel.source);
  try {
    check(status, driver().module_load.name);
  } catch (const Error& error) {
    if (status == Status::OutOfMemory) throw;
    fail(
        "cannot load kernel '{}' on the {}: {}\n"
        "  hint: this driver takes code from NVRTC {} or earlier; if a later one compiled the model, update "
        "the driver, or compile it again with that NVRTC and with sm_{} in arch=",
        kernel.symbol, device_.name, error.what(), to_string(driver_version().value_or(Version())),
        device_.arch);
  }
  modules_.push_back({module, {context_, driver().module_unload.unchecked}});
  driver().module_get_function(&functions_.emplace_back(), module, kernel.symbol.c_str());
  if (const auto bytes = static_cast<int>(dynamic_shared_bytes(kernel)); bytes > 0) {
    driver().function_set_attribute(functions_.back(), FunctionAttribute::MaxDynamicSharedSizeBytes, bytes);
  }
}

void Code::upload_weights() {
  const size_t bytes = program_.weights.byte_size();
  weights_ = Memory(context_, static_cast<int64_t>(bytes), "the weights");
  if (bytes == 0) return;
  const auto stream = create_stream(context_);
  driver().copy_to_device(weights_.address(), program_.weights.data(), bytes, stream.get());
  driver().stream_synchronize(stream.get());
}

}  // namespace kiln::runtime::cuda
