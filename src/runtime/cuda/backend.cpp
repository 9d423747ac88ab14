#include "runtime/cuda/backend.h"

#include <algorithm>
#include <utility>

#include "runtime/outputs.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime::cuda {
namespace {

/// Kernels read and write 16 bytes at a time.
constexpr Address kBufferAlignment = 16;
constexpr std::array<int64_t, 3> kLargestGrid = {0x7fffffff, 65535, 65535};

}  // namespace

CudaBackend::CudaBackend(const Code& code)
    : code_(code),
      context_(code.context()),
      queue_(context_),
      blocks_(queue_),
      inputs_(code.program().inputs.size()),
      outputs_(code.program().outputs.size()),
      slots_(code.program().slots.size()),
      calls_(code.program().instructions.size()) {}

void CudaBackend::begin(const Run& run) {
  check_devices_of_inputs(run);
  scope_.emplace(context_);
  fed_ = run.inputs;
  timers_used_ = 0;
  const bool has_device_inputs =
      std::ranges::any_of(run.inputs, [](const Array* input) { return input->cuda_device().has_value(); });
  keeps_outputs_on_device_ = has_device_inputs || run.cuda_stream;
  queue_.begin(run.cuda_stream);
  // Whoever makes an input on the device has the legacy stream wait for it, as DLPack provides.
  if (has_device_inputs && !run.cuda_stream) queue_.follow_legacy_stream();
  queue_.reserve(arena_, run.value(run.program.arena_bytes), "the intermediate tensors");
  for (size_t i = 0; i < inputs_.size(); ++i) bind(inputs_[i], *run.inputs[i]);
}

void CudaBackend::check_devices_of_inputs(const Run& run) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const int ordinal = run.inputs[i]->cuda_device().value_or(code_.ordinal());
    if (ordinal == code_.ordinal()) continue;
    fail(
        "input '{}' is on CUDA device {}, but the model is on device {}\n"
        "  hint: set KILN_DEVICE={} before loading the model",
        run.program.inputs[i].name, ordinal, code_.ordinal(), ordinal);
  }
}

void CudaBackend::bind(Input& input, const Array& array) {
  const auto given = reinterpret_cast<Address>(array.data());
  const size_t bytes = array.byte_size();
  if (array.cuda_device()) queue_.follow(writer_of(array));
  if (array.cuda_device() && given % kBufferAlignment == 0 && bytes > 0) {
    input.address = given;
    return;
  }
  input.address = queue_.reserve(input.copy, static_cast<int64_t>(bytes), "an input").address();
  if (bytes == 0) return;
  if (array.cuda_device()) {
    driver().copy_on_device(input.address, given, bytes, queue_.stream());
  } else {
    input.staging.upload(queue_, input.address, bytes_of(array));
  }
}

void CudaBackend::launch_all(const Run& run, std::span<const size_t> positions) {
  graph_key_.clear();
  for (const size_t position : positions) {
    const auto& launch = std::get<Launch>(run.program.instructions[position]);
    if (resolve(run, launch, calls_[graph_key_.size()])) graph_key_.push_back(static_cast<int64_t>(position));
  }
  const auto calls = std::span(calls_).first(graph_key_.size());
  if (calls.empty()) return;
  // The key includes the input shapes, so that a graph's nodes seldom need updating. But in decoding, the
  // cache or the mask is longer at each step, so with state one graph serves all runs that make the same
  // launches.
  if (run.program.states.empty()) {
    for (const Array* input : run.inputs) append(graph_key_, input->shape());
  }
  if (Graph* const graph = graphs_.find(context_, graph_key_, calls)) {
    graph->launch(calls, queue_.stream());
  } else {
    Backend::launch_all(run, positions);
  }
}

void CudaBackend::launch(const Run& run, const Launch& launch, size_t position, double* seconds) {
  KernelCall& call = calls_[position];
  if (!resolve(run, launch, call)) return;
  const KernelNodeParams p = call.parameters(pointers_);
  Timer* const timer = seconds != nullptr ? &next_timer() : nullptr;
  if (timer != nullptr) {
    timer->seconds = seconds;
    driver().event_record(timer->start.get(), queue_.stream());
  }
  try {
    driver().launch_kernel(p.function, p.grid_x, p.grid_y, p.grid_z, p.block_x, p.block_y, p.block_z,
                           p.dynamic_shared_bytes, queue_.stream(), p.arguments, p.extra);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("kernel '{}'", run.program.kernels[launch.kernel].symbol));
  }
  if (timer != nullptr) driver().event_record(timer->stop.get(), queue_.stream());
}

/// Works out the launch's grid and arguments into `call`. Returns false if the grid is empty.
bool CudaBackend::resolve(const Run& run, const Launch& launch, KernelCall& call) const {
  if (std::ranges::any_of(launch.grid, [&](SizeId blocks) { return run.value(blocks) <= 0; })) return false;
  const Kernel& kernel = run.program.kernels[launch.kernel];
  for (size_t axis = 0; axis < kLargestGrid.size(); ++axis) {
    const int64_t blocks = run.value(launch.grid[axis]);
    if (blocks > kLargestGrid[axis]) {
      fail("the inputs are too large: kernel '{}' would need {} blocks along {}, and CUDA allows {}",
           kernel.symbol, blocks, "xyz"[axis], kLargestGrid[axis]);
    }
    call.grid[axis] = static_cast<uint32_t>(blocks);
  }
  call.function = code_.function(launch.kernel);
  call.block = kernel.group;
  call.dynamic_shared_bytes = dynamic_shared_bytes(kernel);
  call.arguments.clear();
  for (const SlotId slot : launch.buffers) call.arguments.push_back(address_of(run, slot));
  for (const SizeId dim : launch.dims) call.arguments.push_back(static_cast<uint64_t>(run.value(dim)));
  return true;
}

Address CudaBackend::address_of(const Run& run, SlotId id) const {
  const Slot& slot = run.program.slots[id];
  switch (slot.kind) {
    case Slot::Kind::Input: return inputs_[slot.port].address;
    case Slot::Kind::Output: return outputs_[slot.port].address;
    case Slot::Kind::Weight: return code_.weights() + run.offset_of(slot);
    case Slot::Kind::Arena: return arena_.address() + run.offset_of(slot);
    case Slot::Kind::Allocated: return slots_[id].address();
    case Slot::Kind::State:
    case Slot::Kind::Spare: return blocks_.use(run.block_of(slot));
    case Slot::Kind::Image: fail("the program is malformed: CUDA has no images");
  }
  KILN_UNREACHABLE();
}

int64_t CudaBackend::read_size(const Run& run, SlotId slot) {
  int64_t size = 0;
  size_staging_.download(queue_, std::as_writable_bytes(std::span(&size, 1)), address_of(run, slot));
  queue_.wait();
  size_staging_.deliver();
  read_timers();
  return size;
}

void CudaBackend::allocate(SlotId slot, int64_t bytes) {
  queue_.reserve(slots_[slot], bytes, "an intermediate tensor");
}

void CudaBackend::allocate_output(size_t port, int64_t bytes, std::byte* /*buffer*/) {
  Output& output = outputs_[port];
  if (!keeps_outputs_on_device_) {
    output.address = queue_.reserve(output.memory, bytes, "an output").address();
    return;
  }
  // A loop may allocate an output again, and launches that are still queued have the earlier block.
  if (output.lent && output.lent->holds(bytes)) return;
  if (output.lent) queue_.wait();
  output.lent = output.pool->lend(queue_, bytes);
  output.address = output.lent->address();
}

Array CudaBackend::take_output(size_t port, DType dtype, std::vector<int64_t> shape, std::byte* buffer) {
  Output& output = outputs_[port];
  if (keeps_outputs_on_device_ && buffer == nullptr) {
    return Array::cuda_view(code_.ordinal(), dtype, std::move(shape), output.lent->data(), output.lent);
  }
  Array array = host_output(dtype, std::move(shape), buffer);
  output.staging.download(queue_, {array.data(), array.byte_size()}, output.address);
  return array;
}

void CudaBackend::finish() {
  queue_.finish(fed_);
  read_timers();
  for (Output& output : outputs_) output.staging.deliver();
  end_run();
}

void CudaBackend::abandon() noexcept {
  if (scope_) queue_.abandon();
  end_run();
}

void CudaBackend::end_run() noexcept {
  size_staging_.cancel();
  for (Output& output : outputs_) {
    output.staging.cancel();
    output.lent.reset();
  }
  scope_.reset();
}

CudaBackend::Timer& CudaBackend::next_timer() {
  if (timers_used_ == timers_.size()) {
    timers_.push_back({create_event(context_, 0), create_event(context_, 0)});
  }
  return timers_[timers_used_++];
}

/// The stream must be idle.
void CudaBackend::read_timers() {
  for (const auto& [start, stop, seconds] : std::span(timers_).first(std::exchange(timers_used_, 0))) {
    float milliseconds = 0;
    driver().event_elapsed_time(&milliseconds, start.get(), stop.get());
    *seconds += 1e-3 * milliseconds;
  }
}

}  // namespace kiln::runtime::cuda
