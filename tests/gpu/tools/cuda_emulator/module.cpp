#include "module.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include "block.h"
#include "counting/launch_counter.h"

namespace emu {
namespace {

constexpr unsigned kMostCores = 4;
constexpr size_t kMostParameterBytes = 4096;

size_t volume(const Index& size) { return size_t{size.x} * size.y * size.z; }

bool fits(const Index& size, const Index& most) {
  return volume(size) > 0 && size.x <= most.x && size.y <= most.y && size.z <= most.z;
}

/// Each copy is a file of its own, or the loader would share its variables.
std::shared_ptr<void> load_copy(const std::string& object) {
  std::string path = EMU_BUILD "/module-XXXXXX";
  const int file = mkstemp(path.data());
  const bool is_written = write(file, object.data(), object.size()) == std::ssize(object);
  close(file);
  void* const library = is_written ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  unlink(path.c_str());
  require(is_written, CUDA_ERROR_OPERATING_SYSTEM, "the emulator cannot write to " EMU_BUILD);
  if (library == nullptr) throw Failure{CUDA_ERROR_INVALID_IMAGE, dlerror()};
  return {library, dlclose};
}

/// While it lives, a signal that a kernel raises fails its launch.
class SignalTrap {
 public:
  SignalTrap() {
    struct sigaction action = {};
    action.sa_handler = handle;
    action.sa_flags = SA_NODEFER;
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &before_[i]);
  }
  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;
  ~SignalTrap() {
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before_[i], nullptr);
  }

 private:
  static constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGFPE};

  static void handle(int number) {
    if (number == SIGFPE) BlockRunner::abandon(CUDA_ERROR_LAUNCH_FAILED, "an integer division is undefined");
    BlockRunner::abandon(CUDA_ERROR_ILLEGAL_ADDRESS, "an access is outside every allocation");
    std::signal(number, SIG_DFL);  // It was not a kernel's.
  }

  std::array<struct sigaction, kSignals.size()> before_ = {};
};

}  // namespace

Module::Module(int device, const std::string& object) : device_(device) {
  while (kernels_.size() < std::clamp(std::thread::hardware_concurrency(), 1U, kMostCores)) {
    libraries_.push_back(load_copy(object));
    kernels_.push_back(static_cast<const Kernel*>(dlsym(libraries_.back().get(), "emu_kernel")));
    probes_.push_back(static_cast<Probe*>(dlsym(libraries_.back().get(), "emu_probe")));
  }
  require(kernel().shared_end - kernel().shared_begin - kernel().dynamic_shared_bytes <= kMostStaticBytes,
          CUDA_ERROR_INVALID_IMAGE, "the kernel uses more than 48 KB of static shared memory");
  require(8 * std::strlen(kernel().parameters) <= kMostParameterBytes, CUDA_ERROR_INVALID_IMAGE,
          "the kernel has more than 4 KB of parameters");
}

Launch::Launch(const std::shared_ptr<const Module>& module, Index grid, Index block, unsigned shared_bytes,
               void* const* arguments)
    : module_(module), grid_(grid), block_(block), arguments_(std::strlen(module->kernel().parameters)) {
  require(fits(grid, {0x7fffffff, 65535, 65535}), CUDA_ERROR_INVALID_VALUE, "the grid is empty or too large");
  require(fits(block, {1024, 1024, 64}) && volume(block) <= std::min(1024U, module->kernel().max_threads),
          CUDA_ERROR_INVALID_VALUE, "the block is empty or too large");
  require(shared_bytes <= module->allowed_dynamic_bytes, CUDA_ERROR_INVALID_VALUE,
          "the launch asks for more shared memory than the function was allowed");
  require(shared_bytes >= module->kernel().dynamic_shared_bytes, CUDA_ERROR_ILLEGAL_ADDRESS,
          "the kernel uses more shared memory than the launch asks for");
  for (size_t i = 0; i < arguments_.size(); ++i) std::memcpy(&arguments_[i], arguments[i], 8);
}

void Launch::run(int device, const Memory& memory) const {
  const auto module = module_.lock();
  require(module != nullptr && module->device() == device, CUDA_ERROR_INVALID_HANDLE,
          "a kernel's module was unloaded, or is on another device");
  const Kernel& kernel = module->kernel();
  const auto for_each_pointer = [&](const auto& visit) {
    try {
      for (size_t i = 0; i < arguments_.size(); ++i) {
        if (kernel.parameters[i] == 'p' && arguments_[i] != 0) visit(i, arguments_[i]);
      }
    } catch (const Failure& failure) {
      throw Failure{failure.status, failure.reason + ", in kernel '" + kernel.name + '\''};
    }
  };

  std::vector<unsigned long long> on_host = arguments_;
  for_each_pointer([&](size_t i, CUdeviceptr address) {
    require(address % 16 == 0, CUDA_ERROR_MISALIGNED_ADDRESS, "a buffer is misaligned");
    on_host[i] = reinterpret_cast<uintptr_t>(memory.locate(device, address, 0));
  });
  run_blocks(*module, on_host);
  for_each_pointer([&](size_t, CUdeviceptr address) { memory.check_margins(address); });
}

void Launch::run_blocks(const Module& module, const std::vector<unsigned long long>& arguments) const {
  static auto& runners = *new std::array<BlockRunner, kMostCores>;
  const std::string order = setting("KILN_EMU_ORDER", "alternate");
  require(order == "forward" || order == "reverse" || order == "alternate", CUDA_ERROR_INVALID_VALUE,
          "KILN_EMU_ORDER is forward, reverse or alternate");

  const size_t blocks = volume(grid_);
  LaunchCounter launch_counter(module.kernel(), module.probe(), blocks);
  DeviceAddresses buffers;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (module.kernel().parameters[i] == 'p') buffers[arguments[i]] = arguments_[i];
  }

  std::atomic<size_t> next = 0;
  std::vector<Failure> failures(std::min(module.cores(), blocks));
  const auto work = [&](size_t core) {
    const Kernel& kernel = module.kernel(core);
    *kernel.registers = {.block_size = block_, .grid_size = grid_};
    try {
      for (size_t turn = next++; turn < blocks; turn = next++) {
        const size_t i = order == "reverse" ? blocks - 1 - turn : turn;
        if (!launch_counter.runs(i)) continue;
        kernel.registers->block = {static_cast<unsigned>(i % grid_.x),
                                   static_cast<unsigned>(i / grid_.x % grid_.y),
                                   static_cast<unsigned>(i / grid_.x / grid_.y)};
        const bool in_reverse = order == "alternate" ? i % 2 == 1 : order == "reverse";
        const bool is_counted = launch_counter.counts(i);
        if (Probe* const probe = module.probe(core)) probe->note = is_counted ? BlockRunner::note : nullptr;
        if (!is_counted) {
          runners[core].run(kernel, arguments.data(), in_reverse);
          continue;
        }
        BlockCounter counter({kernel.shared_begin, kernel.shared_end}, buffers);
        runners[core].run(kernel, arguments.data(), in_reverse, &counter);
        launch_counter.add(counter.finish());
      }
    } catch (const Failure& failure) {
      failures[core] = failure;
      next = blocks;
    }
  };
  {
    const SignalTrap trap;
    std::vector<std::jthread> helpers;
    for (size_t core = 1; core < failures.size(); ++core) helpers.emplace_back(work, core);
    work(0);
  }
  for (const Failure& failure : failures) {
    if (failure.status != CUDA_SUCCESS) throw Failure(failure);
  }
  launch_counter.write(grid_, block_);
}

}  // namespace emu
