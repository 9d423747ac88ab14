#include "runtime/cuda/backend.h"

#include <algorithm>
#include <utility>

#include "runtime/outputs.h"
#include "support/error.h"

namespace kiln::runtime::cuda {
namespace {

/// Kernels read and write 16 bytes at a time.
constexpr Address kBufferAlignment = 16;
constexpr std::array<int64_t, 3> kLargestGrid = {0x7fffffff, 65535, 65535};
constexpr size_t kMostKnownShapes = 32;
/// A loop of runs holds one result while it makes the next.
constexpr size_t kMostLentBlocks = 2;

bool is_loop(const Instruction& instruction) { return std::holds_alternative<Loop>(instruction); }

}  // namespace

CudaBackend::CudaBackend(const Code& code)
    : code_(code),
      context_(code.context()),
      has_loops_(std::ranges::any_of(code.program().instructions, is_loop)),
      inputs_(code.program().inputs.size()),
      outputs_(code.program().outputs.size()),
      slots_(code.program().slots.size()),
      calls_(code.program().instructions.size()) {
  const ContextScope scope(context_);
  stream_ = create_stream(context_);
  blocks_ = {context_, stream_.get()};
  inputs_ready_ = create_event(context_, kEventDisableTiming);
}

void CudaBackend::begin(const Run& run) {
  scope_.emplace(context_);
  new_dims_.reset();
  timers_used_ = 0;
  keeps_outputs_on_device_ =
      std::ranges::any_of(run.inputs, [](const Array* input) { return input->cuda_device().has_value(); });
  if (keeps_outputs_on_device_) wait_for_device_inputs(run);
  arena_.reserve(context_, run.value(run.program.arena_bytes), "the intermediate tensors");
  for (size_t i = 0; i < inputs_.size(); ++i) bind(inputs_[i], *run.inputs[i]);
}

/// Whoever makes an input on the device has the legacy stream wait for it, as DLPack provides.
void CudaBackend::wait_for_device_inputs(const Run& run) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const int ordinal = run.inputs[i]->cuda_device().value_or(code_.ordinal());
    if (ordinal == code_.ordinal()) continue;
    fail(
        "input '{}' is on CUDA device {}, but the model is on device {}\n"
        "  hint: set KILN_DEVICE={} before loading the model",
        run.program.inputs[i].name, ordinal, code_.ordinal(), ordinal);
  }
  driver().event_record(inputs_ready_.get(), legacy_stream());
  driver().stream_wait_event(stream_.get(), inputs_ready_.get(), 0);
}

void CudaBackend::bind(Input& input, const Array& array) {
  const auto given = reinterpret_cast<Address>(array.data());
  const size_t bytes = array.byte_size();
  if (array.cuda_device() && given % kBufferAlignment == 0 && bytes > 0) {
    input.address = given;
    return;
  }
  input.address = input.copy.reserve(context_, static_cast<int64_t>(bytes), "an input");
  if (bytes == 0) return;
  if (array.cuda_device()) {
    driver().copy_on_device(input.address, given, bytes, stream_.get());
  } else {
    driver().copy_to_device(input.address, array.data(), bytes, stream_.get());
  }
}

bool CudaBackend::replay(const Run& run) {
  if (has_loops_) return false;
  const auto known = std::ranges::find(known_shapes_, run.table->dims, &KnownShapes::dims);
  if (known == known_shapes_.end()) {
    new_dims_ = run.table->dims;
    return false;
  }
  known_shapes_.splice(known_shapes_.begin(), known_shapes_, known);

  size_t count = 0;
  const std::vector<Instruction>& instructions = run.program.instructions;
  for (size_t i = 0; i < instructions.size(); ++i) {
    const auto* launch = std::get_if<Launch>(&instructions[i]);
    if (launch != nullptr && resolve(run, *launch, calls_[count])) ++count;
    // The dims decide each branch, so it goes the way that it went when the graph was built.
    const auto* branch = std::get_if<Branch>(&instructions[i]);
    if (branch != nullptr && run.value(branch->condition) == 0) i += branch->length;
  }
  if (count == 0) return true;
  const auto calls = std::span(calls_).first(count);
  Graph& graph = known->graph ? *known->graph : known->graph.emplace(context_, calls);
  graph.launch(calls, stream_.get());
  return true;
}

void CudaBackend::launch(const Run& run, const Launch& launch, size_t position, double* seconds) {
  KernelCall& call = calls_[position];
  if (!resolve(run, launch, call)) return;
  const KernelNodeParams p = call.parameters(pointers_);
  Timer* const timer = seconds != nullptr ? &next_timer() : nullptr;
  if (timer != nullptr) {
    timer->seconds = seconds;
    driver().event_record(timer->start.get(), stream_.get());
  }
  try {
    driver().launch_kernel(p.function, p.grid_x, p.grid_y, p.grid_z, p.block_x, p.block_y, p.block_z,
                           p.dynamic_shared_bytes, stream_.get(), p.arguments, p.extra);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("kernel '{}'", run.program.kernels[launch.kernel].symbol));
  }
  if (timer != nullptr) driver().event_record(timer->stop.get(), stream_.get());
}

/// Returns whether there is anything to launch.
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
    case Slot::Kind::Spare: return DeviceBlocks::address_of(run.block_of(slot));
    case Slot::Kind::Image: fail("the program is malformed: CUDA has no images");
  }
  KILN_UNREACHABLE();
}

int64_t CudaBackend::read_size(const Run& run, SlotId slot) {
  driver().copy_to_host(&size_read_, address_of(run, slot), sizeof(size_read_), stream_.get());
  driver().stream_synchronize(stream_.get());
  read_timers();
  return size_read_;
}

void CudaBackend::allocate(SlotId slot, int64_t bytes) {
  slots_[slot].reserve(context_, bytes, "an intermediate tensor");
}

void CudaBackend::allocate_output(size_t port, int64_t bytes, std::byte* /*buffer*/) {
  Output& output = outputs_[port];
  output.address =
      keeps_outputs_on_device_ ? lend(output, bytes) : output.staging.reserve(context_, bytes, "an output");
}

/// Allocating can take longer than a small model does, so a block that its caller has let go is used again.
Address CudaBackend::lend(Output& output, int64_t bytes) {
  auto& lent = output.lent;
  const auto returned = std::ranges::find_if(
      lent, [&](const auto& block) { return block.use_count() == 1 && block->holds(bytes); });
  if (returned == lent.end()) {
    if (lent.size() == kMostLentBlocks) lent.pop_back();
    lent.push_front(std::make_shared<Memory>(context_, bytes, "an output"));
  } else {
    // The caller may have queued reads of it, on any stream, before letting go.
    driver().context_synchronize();
    std::rotate(lent.begin(), returned, returned + 1);
  }
  return lent.front()->address();
}

Array CudaBackend::take_output(size_t port, DType dtype, std::vector<int64_t> shape, std::byte* buffer) {
  const Output& output = outputs_[port];
  if (keeps_outputs_on_device_ && buffer == nullptr) {
    const auto& block = output.lent.front();
    return Array::cuda_view(code_.ordinal(), dtype, std::move(shape), block->data(), block);
  }
  Array array = host_output(dtype, std::move(shape), buffer);
  if (array.size() > 0) driver().copy_to_host(array.data(), output.address, array.byte_size(), stream_.get());
  return array;
}

void CudaBackend::finish() {
  driver().stream_synchronize(stream_.get());
  read_timers();
  // Only now is it known that these dims pass every Check, which a replay leaves out.
  if (new_dims_) known_shapes_.push_front({.dims = *std::move(new_dims_)});
  if (known_shapes_.size() > kMostKnownShapes) known_shapes_.pop_back();
  scope_.reset();
}

void CudaBackend::abandon() noexcept {
  // The error that ended the run is the one to report.
  if (scope_) driver().stream_synchronize.unchecked(stream_.get());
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
