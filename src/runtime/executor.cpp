#include "runtime/executor.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "runtime/sizes.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/memory.h"
#include "support/scope_exit.h"

namespace kiln::runtime {
namespace {

int64_t aligned(int64_t bytes) { return round_up(bytes, kAlignment); }

std::byte* offset_into(std::byte* base, int64_t size, int64_t offset) {
  if (offset < 0 || offset > size) {
    fail("the program is malformed: the offset {} is outside {} bytes", offset, size);
  }
  return base + offset;
}

}  // namespace

std::byte* Executor::Buffer::reserve(int64_t bytes) {
  if (bytes < 0) fail("the program asks for {} bytes of memory", bytes);
  if (bytes > capacity_) {
    *this = {};  // The old block goes first, so that the two are never held at once.
    data_ = kiln::allocate(static_cast<size_t>(bytes));
    capacity_ = bytes;
  }
  return data_.get();
}

Executor::Executor(const Program& program, std::span<const KernelEntry> entries, int threads)
    : program_(program),
      entries_(entries),
      late_outputs_(outputs_allocated_by_instructions(program)),
      team_(threads),
      aligned_inputs_(program.inputs.size()),
      slot_buffers_(program.slots.size()),
      inputs_(program.inputs.size()),
      input_data_(program.inputs.size()),
      allocated_data_(program.slots.size()) {
  const auto late = sizes_depending_on(program, dims_set_by_instructions(program));
  for (SizeId size = 0; size < late.size(); ++size) {
    if (late[size]) late_sizes_.push_back(size);
  }
}

std::vector<Array> Executor::run(const Feeds& feeds, std::span<LaunchCost> costs) {
  match_feeds(program_, feeds, inputs_);
  table_ = &size_cache_.find_or_solve(program_, inputs_);
  costs_ = costs;
  // The opening checks are what keep the sizes below from being nonsense.
  const auto is_check = [](const Instruction& instruction) {
    return std::holds_alternative<Check>(instruction);
  };
  const auto& instructions = program_.instructions;
  const auto checks =
      static_cast<size_t>(std::ranges::find_if_not(instructions, is_check) - instructions.begin());
  execute(0, checks);
  bind_inputs();
  allocate_outputs();
  arena_data_ = arena_.reserve(value(program_.arena_bytes));
  std::ranges::fill(allocated_data_, nullptr);

  const ScopeExit dismiss([&] { team_.dismiss(); });
  execute(checks, instructions.size());
  shape_allocated_outputs();
  return std::move(outputs_);
}

void Executor::bind_inputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Array& input = *inputs_[i];
    input_data_[i] = input.data();
    if (reinterpret_cast<uintptr_t>(input.data()) % size_of(input.dtype()) != 0) {
      input_data_[i] = aligned_inputs_[i].reserve(static_cast<int64_t>(input.byte_size()));
      std::memcpy(input_data_[i], input.data(), input.byte_size());
    }
  }
}

void Executor::allocate_outputs() {
  outputs_.assign(program_.outputs.size(), Array());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Port& port = program_.outputs[i];
    if (late_outputs_[i]) continue;
    std::vector<int64_t> shape = shape_of(port);
    if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
      fail("the inputs are too small: output '{}' would have the shape [{}]", port.name,
           fmt::join(shape, ", "));
    }
    const auto memory = allocate_from_heap(checked_mul(checked_product(shape), size_of(port.dtype)));
    outputs_[i] = Array::view(port.dtype, std::move(shape), memory.get(), memory);
  }
}

void Executor::shape_allocated_outputs() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!late_outputs_[i]) continue;
    const Port& port = program_.outputs[i];
    const auto memory = std::make_shared<Array>(std::move(outputs_[i]));
    outputs_[i] = Array::view(port.dtype, shape_of(port), memory->data(), memory);
    if (outputs_[i].byte_size() > memory->byte_size()) {
      fail("the program is malformed: output '{}' takes {} bytes, but was given {}", port.name,
           outputs_[i].byte_size(), memory->byte_size());
    }
  }
}

void Executor::execute(size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) {
    std::visit(Overloaded{
                   [&](const Check& check) {
                     if (value(check.condition) == 0) fail("{}", check.message);
                   },
                   [&](const Launch& call) { costs_.empty() ? launch(call) : measure(call, costs_[i]); },
                   [&](const Branch& branch) {
                     if (value(branch.condition) == 0) i += branch.length;
                   },
                   [&](const Loop& loop) {
                     repeat(loop, i + 1);
                     i += loop.length;
                   },
                   [&](const ReadSize& read) { read_size(read); },
                   [&](const Allocate& request) { allocate(request); },
               },
               program_.instructions[i]);
  }
}

void Executor::launch(const Launch& launch) {
  buffer_arguments_.clear();
  for (const SlotId slot : launch.buffers) buffer_arguments_.push_back(address(slot));
  dim_arguments_.clear();
  for (const SizeId size : launch.dims) dim_arguments_.push_back(value(size));

  const int64_t shared = aligned(value(launch.scratch_bytes));
  const int64_t each = aligned(value(launch.worker_scratch_bytes));
  std::byte* const scratch = scratch_.reserve(checked_add(shared, checked_mul(each, team_.capacity())));
  team_.call(entries_[launch.kernel], buffer_arguments_.data(), dim_arguments_.data(),
             {.shared = scratch, .workers = scratch + shared, .bytes_per_worker = each});
}

void Executor::measure(const Launch& launch, LaunchCost& cost) {
  const auto start = std::chrono::steady_clock::now();
  this->launch(launch);
  cost.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  cost.flops = checked_add(cost.flops, value(launch.flops));
  cost.bytes_moved = checked_add(cost.bytes_moved, value(launch.bytes_moved));
}

void Executor::repeat(const Loop& loop, size_t body) {
  for (int64_t trip = 0;; ++trip) {
    set_dim(loop.counter, trip);
    if (value(loop.condition) == 0) return;
    check_range(loop.counter);
    execute(body, body + loop.length);
  }
}

void Executor::read_size(const ReadSize& read) {
  int64_t size = 0;
  std::memcpy(&size, address(read.slot), sizeof(size));
  set_dim(read.dim, size);
  check_range(read.dim);
}

void Executor::allocate(const Allocate& allocate) {
  const Slot& slot = program_.slots[allocate.slot];
  if (slot.kind == Slot::Kind::Output) {
    outputs_[slot.port] = Array(DType::U8, {value(allocate.bytes)});
  } else {
    allocated_data_[allocate.slot] = slot_buffers_[allocate.slot].reserve(value(allocate.bytes));
  }
}

std::vector<int64_t> Executor::shape_of(const Port& port) const {
  return map(port.shape, [&](SizeId extent) { return value(extent); });
}

std::byte* Executor::address(SlotId id) const {
  const Slot& slot = program_.slots[id];
  const auto allocated = [&](std::byte* data) {
    if (data == nullptr) fail("the program is malformed: it uses slot {} before allocating it", id);
    return data;
  };
  switch (slot.kind) {
    case Slot::Kind::Input: return input_data_[slot.port];
    case Slot::Kind::Output: return allocated(outputs_[slot.port].data());
    case Slot::Kind::Allocated: return allocated(allocated_data_[id]);
    case Slot::Kind::Arena: return offset_into(arena_data_, value(program_.arena_bytes), value(slot.offset));
    case Slot::Kind::Weight:
      return offset_into(program_.weights.data(), static_cast<int64_t>(program_.weights.byte_size()),
                         value(slot.offset));
  }
  KILN_UNREACHABLE();
}

void Executor::set_dim(uint32_t dim, int64_t value) {
  if (table_ != &changed_table_) changed_table_ = *std::exchange(table_, &changed_table_);
  auto& [dims, sizes] = changed_table_;
  dims[dim] = value;
  for (const SizeId size : late_sizes_) sizes[size] = evaluate(program_.sizes[size], dims, sizes);
}

/// Kernels were compiled on the promise that a dim keeps to its range.
void Executor::check_range(uint32_t dim) const {
  const auto& [name, min, max] = program_.dims[dim];
  const int64_t value = table_->dims[dim];
  if (value < min || value > max) {
    fail("the run reached {} = {}, outside the range {}..{} that the model was compiled for", name, value,
         min, max);
  }
}

}  // namespace kiln::runtime
