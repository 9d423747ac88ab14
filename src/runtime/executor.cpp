#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "runtime/inputs.h"
#include "runtime/outputs.h"
#include "runtime/random_keys.h"
#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/error_kinds.h"
#include "support/integer.h"
#include "support/memory.h"
#include "support/progress.h"
#include "support/scope_exit.h"

namespace kiln::runtime {
namespace {

template <typename... Kinds>
bool is_one_of(const Instruction& instruction) {
  return (std::holds_alternative<Kinds>(instruction) || ...);
}

/// A model's weights push its own program out of the caches, and a step of a small language model has
/// hundreds of launches that take a microsecond each. So an instruction is fetched ahead, and then the lists
/// that it points to.
void prefetch_instructions(const std::vector<Instruction>& instructions, size_t position) {
  constexpr size_t kLead = 4;
  if (position + 2 * kLead >= instructions.size()) return;
  const auto* const later = reinterpret_cast<const std::byte*>(&instructions[position + 2 * kLead]);
  for (size_t offset = 0; offset < sizeof(Instruction); offset += kAlignment)
    __builtin_prefetch(later + offset);
  if (const auto* launch = std::get_if<Launch>(&instructions[position + kLead])) {
    __builtin_prefetch(launch->buffers.data());
    __builtin_prefetch(launch->dims.data());
  }
}

}  // namespace

Executor::Executor(const Program& program, std::unique_ptr<Backend> backend)
    : program_(program),
      backend_(std::move(backend)),
      late_outputs_(outputs_allocated_by_instructions(program)),
      can_gather_(backend_->gathers_launches() &&
                  std::ranges::none_of(program.instructions, is_one_of<Allocate, Loop>)),
      solver_(program),
      run_{.program = program, .inputs = std::vector<const Array*>(program.inputs.size())} {
  const auto late = sizes_depending_on(program, dims_set_by_instructions(program));
  for (SizeId size = 0; size < late.size(); ++size) {
    if (late[size]) late_sizes_.push_back(size);
  }
}

std::vector<Array> Executor::run(const Feeds& feeds, StreamState& state, OutputBuffers buffers,
                                 const Stream::Review& review, std::span<LaunchCost> costs) {
  run_.state = state.held();
  state_ = &state;
  run_.is_timed = !costs.empty();
  buffers_ = buffers;
  costs_ = costs;
  gathered_.clear();
  allocated_slots_.assign(program_.slots.size(), false);
  output_bytes_.assign(program_.outputs.size(), kUnallocated);

  const size_t opening_checks = count_opening_checks(program_);
  accept(feeds, opening_checks);

  // Declared here, so that it outlasts the copies that `abandon` waits for.
  std::vector<Array> outputs(program_.outputs.size());
  try {
    backend_->begin(run_);
    const bool is_stream_blank = run_.state.size() < program_.states.size();
    if (is_stream_blank) {
      state.begin(solver_.first_shapes(), blocks());
      run_.state = state.held();
    }
    allocate_outputs();
    execute(opening_checks, program_.instructions.size());
    launch_gathered();
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = take_output(i);
    backend_->finish();
    move_into_buffers(outputs, buffers);
    if (review) review(outputs);
  } catch (...) {
    backend_->abandon();
    if (!state.held().empty()) state.roll_back(blocks());
    throw;
  }
  state.commit();
  return outputs;
}

std::vector<Array> Executor::enqueue(const Feeds& feeds, StreamState& state, CudaStream stream) {
  if (!backend_->takes_cuda_arrays()) {
    fail<ArgumentError>(
        "the model was compiled for '{}', so it cannot run on a CUDA stream\n  hint: compile it for cuda",
        program_.target);
  }
  run_.cuda_stream = stream;
  const ScopeExit forget([&] { run_.cuda_stream.reset(); });
  return run(feeds, state);
}

/// Checks the inputs and works out the sizes. Nothing has run yet, so any error here is reported as the
/// caller's.
void Executor::accept(const Feeds& feeds, size_t opening_checks) {
  try {
    match_feeds(program_, feeds, run_.inputs);
    check_inputs_are_reachable();
    check_buffers(program_, run_.inputs, buffers_);
    run_.table = &solver_.solve(run_.inputs, run_.state);

    // The sizes below mean nothing unless these checks hold.
    execute(0, opening_checks);
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      if (!late_outputs_[i]) output_bytes_[i] = bytes_of(program_.outputs[i]);
    }
    bytes_at(program_.arena_bytes);
  } catch (const InternalError&) {
    throw;
  } catch (const ArgumentError&) {
    throw;
  } catch (const Error& error) {
    throw ArgumentError(error.what());
  }
}

void Executor::check_inputs_are_reachable() const {
  for (size_t i = 0; i < run_.inputs.size(); ++i) {
    const auto device = run_.inputs[i]->cuda_device();
    if (!device || backend_->takes_cuda_arrays()) continue;
    fail(
        "input '{}' is on CUDA device {}, but the model was compiled for '{}'\n"
        "  hint: copy it to the host, or compile for cuda",
        program_.inputs[i].name, *device, program_.target);
  }
}

void Executor::allocate_outputs() {
  for (size_t i = 0; i < output_bytes_.size(); ++i) {
    if (!late_outputs_[i]) allocate_output(i, output_bytes_[i]);
  }
}

void Executor::allocate_output(size_t port, int64_t bytes) {
  backend_->allocate_output(port, bytes, buffer_for(port, bytes));
  output_bytes_[port] = bytes;
}

/// The caller's buffer for an output, if a kernel could write that many bytes to it.
std::byte* Executor::buffer_for(size_t port, int64_t bytes) const {
  if (buffers_.empty() || std::cmp_less(buffers_[port].size(), bytes)) return nullptr;
  std::byte* const start = buffers_[port].data();
  return reinterpret_cast<uintptr_t>(start) % size_of(program_.outputs[port].dtype) == 0 ? start : nullptr;
}

Array Executor::take_output(size_t port) {
  const Port& output = program_.outputs[port];
  const int64_t bytes = bytes_of(output);
  // A branch that was skipped may leave an empty output without memory.
  if (bytes == 0 && output_bytes_[port] == kUnallocated) {
    allocate_output(port, 0);
  } else if (bytes > output_bytes_[port]) {
    fail("the program is malformed: output '{}' takes {} bytes, but was given {}", output.name, bytes,
         std::max<int64_t>(output_bytes_[port], 0));
  }
  return backend_->take_output(port, output.dtype, shape_of(output), buffer_for(port, bytes));
}

void Executor::execute(size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) {
    prefetch_instructions(program_.instructions, i);
    std::visit(Overloaded{
                   [&](const Check& check) { enforce(check, run_.table->sizes); },
                   [&](const Launch& call) { launch(call, i); },
                   [&](const Branch& branch) {
                     if (value(branch.condition) == 0) i += branch.length;
                   },
                   [&](const Loop& loop) {
                     repeat(loop, i + 1);
                     i += loop.length;
                   },
                   [&](const ReadSize& read) { read_size(read); },
                   [&](const Allocate& request) { allocate(request); },
                   [&](const Draw& draw) {
                     launch_gathered();
                     set_dim(draw.dim, draw_key() & program_.dims[draw.dim].max);
                   },
                   [&](const Update& update) { state_->update(update, run_.table->sizes, blocks()); },
               },
               program_.instructions[i]);
  }
}

void Executor::launch(const Launch& launch, size_t position) {
  check_in();
  for (const SlotId slot : launch.buffers) check_allocated(slot);
  if (can_gather_ && !run_.is_timed) return gathered_.push_back(position);
  if (!run_.is_timed) return backend_->launch(run_, launch, position, nullptr);
  LaunchCost& cost = costs_[position];
  backend_->launch(run_, launch, position, &cost.seconds);
  cost.flops = checked_add(cost.flops, value(launch.flops));
  cost.bytes_moved = checked_add(cost.bytes_moved, value(launch.bytes_moved));
}

/// This must be called before a size is read or changed. It is not called for an Update, which therefore
/// overtakes the launches before it. That is safe because those only read the state, and an Update keeps its
/// rows.
void Executor::launch_gathered() {
  if (gathered_.empty()) return;
  backend_->launch_all(run_, gathered_);
  gathered_.clear();
}

void Executor::repeat(const Loop& loop, size_t body) {
  for (int64_t trip = 0;; ++trip) {
    check_in();
    set_dim(loop.counter, trip);
    if (value(loop.condition) == 0) return;
    check_range(loop.counter);
    execute(body, body + loop.length);
  }
}

void Executor::read_size(const ReadSize& read) {
  check_allocated(read.slot);
  launch_gathered();
  set_dim(read.dim, backend_->read_size(run_, read.slot));
  check_range(read.dim);
}

void Executor::allocate(const Allocate& allocate) {
  const Slot& slot = program_.slots[allocate.slot];
  const int64_t bytes = bytes_at(allocate.bytes);
  if (slot.kind == Slot::Kind::Output) {
    allocate_output(slot.port, bytes);
  } else {
    backend_->allocate(allocate.slot, bytes);
    allocated_slots_[allocate.slot] = true;
  }
}

int64_t Executor::bytes_at(SizeId size) const {
  if (value(size) < 0) fail("the program asks for {} bytes of memory", value(size));
  return value(size);
}

int64_t Executor::bytes_of(const Port& output) const {
  int64_t bytes = size_of(output.dtype);
  for (const SizeId extent : extents_in_use(output, run_.table->sizes)) {
    if (value(extent) < 0) {
      fail<ConditionError>("the inputs are too small: output '{}' would have the shape [{}]", output.name,
                           fmt::join(shape_of(output), ", "));
    }
    bytes = checked_mul(bytes, value(extent));
  }
  return bytes;
}

std::vector<int64_t> Executor::shape_of(const Port& port) const {
  return map(extents_in_use(port, run_.table->sizes), [&](SizeId extent) { return value(extent); });
}

void Executor::check_allocated(SlotId id) const {
  const Slot& slot = program_.slots[id];
  if ((slot.kind == Slot::Kind::Allocated && !allocated_slots_[id]) ||
      (slot.kind == Slot::Kind::Output && output_bytes_[slot.port] == kUnallocated)) {
    fail("the program is malformed: it uses slot {} before allocating it", id);
  }
}

void Executor::set_dim(uint32_t dim, int64_t value) {
  if (run_.table != &changed_table_) changed_table_ = *std::exchange(run_.table, &changed_table_);
  auto& [dims, sizes] = changed_table_;
  dims[dim] = value;
  for (const SizeId size : late_sizes_) sizes[size] = evaluate(program_.sizes[size], dims, sizes);
}

/// Kernels were compiled on the promise that a dim keeps to its range.
void Executor::check_range(uint32_t dim) const {
  const auto& [name, min, max] = program_.dims[dim];
  const int64_t value = run_.table->dims[dim];
  if (value < min || value > max) {
    fail<ConditionError>("the run reached {} = {}, outside the range {}..{} that the model was compiled for",
                         name, value, min, max);
  }
}

std::vector<LaunchCost> costs_of_launches(const Program& program,
                                          std::span<const LaunchCost> by_instruction) {
  std::vector<LaunchCost> costs;
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    if (std::holds_alternative<Launch>(program.instructions[i])) costs.push_back(by_instruction[i]);
  }
  return costs;
}

}  // namespace kiln::runtime
