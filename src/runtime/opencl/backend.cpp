#include "runtime/opencl/backend.h"

#include <optional>

#include "runtime/opencl/blocks.h"
#include "runtime/opencl/build.h"
#include "runtime/opencl/tensors.h"
#include "runtime/outputs.h"
#include "support/integer.h"

namespace kiln::runtime {
namespace opencl {
namespace {

/// A phone's GPU starts nothing until it is told to, and draws the screen only between batches.
constexpr int64_t kLaunchesInBatch = 10;

/// The target string is the file's only record of this. `target_string` always spells it the same way.
bool is_compiled_without_int64(const Program& program) {
  return program.target.find(",int64=0") != std::string::npos;
}

/// A launch's own copy of its kernel, which keeps its arguments from run to run.
struct BoundKernel {
  Owned<cl_kernel> handle;
  /// What each was last set to: a memory's serial, or a dim.
  std::vector<std::optional<int64_t>> arguments;
};

struct Timing {
  Owned<cl_event> event;
  double* seconds = nullptr;
};

/// One in-order queue does all the work, so nothing else keeps launches and copies apart.
class OpenClBackend final : public Backend {
 public:
  explicit OpenClBackend(const Code& code)
      : cl_(api()),
        code_(code),
        tensors_(code),
        kernels_(code.program().instructions.size()),
        has_narrow_dims_(is_compiled_without_int64(code.program())) {}

  BlockQueue& blocks() override {
    if (queue_ == nullptr) use_queue(false);
    return blocks_.emplace(code_.context(), queue_);
  }

  void begin(const Run& run) override {
    use_queue(run.is_timed);
    launches_ = 0;
    tensors_.reserve_arena(run.value(run.program.arena_bytes));
    for (size_t i = 0; i < run.inputs.size(); ++i) {
      const size_t bytes = run.inputs[i]->byte_size();
      cl_mem buffer = tensors_.reserve_input(i, static_cast<int64_t>(bytes));
      if (bytes == 0) continue;
      check(cl_.clEnqueueWriteBuffer(queue_, buffer, CL_FALSE, 0, bytes, run.inputs[i]->data(), 0, nullptr,
                                     nullptr),
            "copy an input to the device");
    }
  }

  void launch(const Run& run, const Launch& launch, size_t position, double* seconds) override {
    const Kernel& kernel = run.program.kernels[launch.kernel];
    std::array<size_t, 3> local = {};
    std::array<size_t, 3> global = {};
    for (size_t axis = 0; axis < 3; ++axis) {
      const int64_t groups = run.value(launch.grid[axis]);
      if (groups <= 0) return;
      local[axis] = kernel.group[axis];
      global[axis] = checked_mul(groups, kernel.group[axis]);
    }
    cl_event event = nullptr;
    const cl_int status =
        cl_.clEnqueueNDRangeKernel(queue_, bind(run, launch, kernels_[position]), 3, nullptr, global.data(),
                                   local.data(), 0, nullptr, seconds == nullptr ? nullptr : &event);
    if (status != CL_SUCCESS) check(status, fmt::format("launch kernel '{}'", kernel.symbol));
    if (seconds != nullptr) timings_.push_back({Owned<cl_event>(event), seconds});
    if (++launches_ % kLaunchesInBatch == 0) check(cl_.clFlush(queue_), "start the kernels");
  }

  int64_t read_size(const Run& run, SlotId slot) override {
    int64_t size = 0;
    check(cl_.clEnqueueReadBuffer(queue_, tensors_.of(run, slot).handle.get(), CL_TRUE, 0, sizeof(size),
                                  &size, 0, nullptr, nullptr),
          "read a size from the device");
    return size;
  }

  void allocate(SlotId slot, int64_t bytes) override { tensors_.reserve_slot(slot, bytes); }

  void allocate_output(size_t port, int64_t bytes, std::byte* /*buffer*/) override {
    tensors_.reserve_output(port, bytes);
  }

  Array take_output(size_t port, DType dtype, std::vector<int64_t> shape, std::byte* buffer) override {
    Array output = host_output(dtype, std::move(shape), buffer);
    if (output.size() == 0) return output;
    check(cl_.clEnqueueReadBuffer(queue_, tensors_.output(port), CL_FALSE, 0, output.byte_size(),
                                  output.data(), 0, nullptr, nullptr),
          "copy an output from the device");
    return output;
  }

  void finish() override {
    check(cl_.clFinish(queue_), "finish the run");
    for (const auto& [event, seconds] : timings_) {
      const auto nanoseconds = [&](cl_profiling_info moment) {
        return query<cl_ulong>("time a kernel", cl_.clGetEventProfilingInfo, event.get(), moment);
      };
      *seconds += 1e-9 * static_cast<double>(nanoseconds(CL_PROFILING_COMMAND_END) -
                                             nanoseconds(CL_PROFILING_COMMAND_START));
    }
    timings_.clear();
  }

  void abandon() noexcept override {
    if (queue_ != nullptr) cl_.clFinish(queue_);  // The error that brought us here is the one to report.
    timings_.clear();
  }

 private:
  void use_queue(bool is_timed) {
    queue_ = nullptr;
    api();  // Refuses the child of a fork.
    Owned<cl_command_queue>& queue = is_timed ? timed_queue_ : plain_queue_;
    if (!queue) queue = code_.context().make_queue(is_timed);
    queue_ = queue.get();
  }

  /// Sets the arguments that have changed since the last time.
  cl_kernel bind(const Run& run, const Launch& launch, BoundKernel& bound) {
    const std::string& symbol = run.program.kernels[launch.kernel].symbol;
    if (!bound.handle) {
      bound.handle = make_kernel(code_.built(launch.kernel), symbol);
      bound.arguments.resize(launch.buffers.size() + launch.dims.size());
    }
    cl_uint index = 0;
    const auto set_next = [&](int64_t identity, auto value) {
      std::optional<int64_t>& last = bound.arguments[index++];
      if (last == identity) return;
      last.reset();
      const cl_int status =
          cl_.clSetKernelArg(bound.handle.get(), index - 1, sizeof(value), static_cast<const void*>(&value));
      if (status != CL_SUCCESS) {
        check(status, fmt::format("set argument {} of kernel '{}'", index - 1, symbol));
      }
      last = identity;
    };
    for (const SlotId slot : launch.buffers) {
      const Memory& memory = tensors_.of(run, slot);
      set_next(memory.serial, memory.handle.get());
    }
    for (const SizeId dim : launch.dims) {
      const int64_t value = run.value(dim);
      if (has_narrow_dims_) {
        set_next(value, static_cast<cl_int>(value));
      } else {
        set_next(value, cl_long{value});
      }
    }
    return bound.handle.get();
  }

  const Api& cl_;
  const Code& code_;
  Tensors tensors_;
  /// By instruction.
  std::vector<BoundKernel> kernels_;
  /// Whether kernels take their dims as int32. The compiler has made sure that those which they use fit.
  const bool has_narrow_dims_;
  /// Timing slows some drivers down, so it has a queue of its own.
  Owned<cl_command_queue> plain_queue_;
  Owned<cl_command_queue> timed_queue_;

  // The run in progress.
  cl_command_queue queue_ = nullptr;
  int64_t launches_ = 0;
  std::optional<DeviceBlocks> blocks_;
  std::vector<Timing> timings_;
};

}  // namespace

std::unique_ptr<Backend> Code::make_backend() const { return std::make_unique<OpenClBackend>(*this); }

}  // namespace opencl

std::unique_ptr<LoadedCode> load_on_opencl(const Program& program) {
  return std::make_unique<opencl::Code>(program);
}

}  // namespace kiln::runtime
