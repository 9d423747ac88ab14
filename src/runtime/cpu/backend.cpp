#include "runtime/cpu/backend.h"

#include <chrono>
#include <cstring>

#include "runtime/cpu/blocks.h"
#include "runtime/cpu/library.h"
#include "runtime/cpu/output_memory.h"
#include "runtime/cpu/team.h"
#include "support/integer.h"
#include "support/memory.h"

namespace kiln::runtime {
namespace {

/// Memory that only grows, and loses its contents when it does.
class HostBuffer {
 public:
  std::byte* data() const { return data_.get(); }

  std::byte* reserve(int64_t bytes) {
    if (bytes < 0) fail("the program asks for {} bytes of memory", bytes);
    if (bytes > capacity_) {
      const int64_t capacity = with_headroom(bytes, capacity_);
      *this = {};  // The old block goes first, so that the two are never held at once.
      data_ = allocate(static_cast<size_t>(capacity));
      capacity_ = capacity;
    }
    return data();
  }

 private:
  std::shared_ptr<std::byte> data_;
  int64_t capacity_ = -1;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Program& program, std::span<const KernelEntry> entries, int threads)
      : entries_(entries),
        team_(threads),
        aligned_inputs_(program.inputs.size()),
        allocated_(program.slots.size()),
        output_memory_(program.outputs.size()),
        inputs_(program.inputs.size()),
        outputs_(program.outputs.size()) {}

  BlockQueue& blocks() override { return blocks_; }

  void begin(const Run& run) override {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Array& input = *run.inputs[i];
      inputs_[i] = input.data();
      if (reinterpret_cast<uintptr_t>(input.data()) % size_of(input.dtype()) != 0) {
        inputs_[i] = aligned_inputs_[i].reserve(static_cast<int64_t>(input.byte_size()));
        std::memcpy(inputs_[i], input.data(), input.byte_size());
      }
    }
    arena_.reserve(run.value(run.program.arena_bytes));
  }

  void launch(const Run& run, const Launch& launch, size_t /*position*/, double* seconds) override {
    if (seconds == nullptr) return call(run, launch);
    const auto start = std::chrono::steady_clock::now();
    call(run, launch);
    *seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  int64_t read_size(const Run& run, SlotId slot) override {
    int64_t size = 0;
    std::memcpy(&size, address(run, slot), sizeof(size));
    return size;
  }

  void allocate(SlotId slot, int64_t bytes) override { allocated_[slot].reserve(bytes); }

  void allocate_output(size_t port, int64_t bytes, std::byte* buffer) override {
    const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(), buffer);
    outputs_[port] = buffer != nullptr ? borrowed : output_memory_[port].take(bytes);
  }

  Array take_output(size_t port, DType dtype, std::vector<int64_t> shape, std::byte* /*buffer*/) override {
    const std::byte* const data = outputs_[port].get();
    return Array::view(dtype, std::move(shape), data, std::move(outputs_[port]));
  }

  void finish() override { team_.dismiss(); }
  void abandon() noexcept override { team_.dismiss(); }

 private:
  void call(const Run& run, const Launch& launch) {
    buffer_arguments_.clear();
    for (const SlotId slot : launch.buffers) buffer_arguments_.push_back(address(run, slot));
    dim_arguments_.clear();
    for (const SizeId size : launch.dims) dim_arguments_.push_back(run.value(size));

    const int64_t shared = round_up(run.value(launch.scratch_bytes), kAlignment);
    const int64_t each = round_up(run.value(launch.worker_scratch_bytes), kAlignment);
    std::byte* const scratch = scratch_.reserve(checked_add(shared, checked_mul(each, team_.capacity())));
    team_.call(entries_[launch.kernel], buffer_arguments_.data(), dim_arguments_.data(),
               {.shared = scratch, .workers = scratch + shared, .bytes_per_worker = each});
  }

  std::byte* address(const Run& run, SlotId id) const {
    const Slot& slot = run.program.slots[id];
    switch (slot.kind) {
      case Slot::Kind::Input: return inputs_[slot.port];
      case Slot::Kind::Output: return outputs_[slot.port].get();
      case Slot::Kind::Allocated: return allocated_[id].data();
      case Slot::Kind::Arena: return arena_.data() + run.offset_of(slot);
      case Slot::Kind::Weight: return run.program.weights.data() + run.offset_of(slot);
      case Slot::Kind::State:
      case Slot::Kind::Spare: return HostBlocks::data_of(run.block_of(slot));
      case Slot::Kind::Image: fail("the program is malformed: it gives an image to a CPU");
    }
    KILN_UNREACHABLE();
  }

  const std::span<const KernelEntry> entries_;
  Team team_;
  HostBlocks blocks_;
  HostBuffer arena_;
  HostBuffer scratch_;
  std::vector<HostBuffer> aligned_inputs_;
  std::vector<HostBuffer> allocated_;
  std::vector<OutputMemory> output_memory_;

  // The run in progress.
  std::vector<std::byte*> inputs_;
  std::vector<std::shared_ptr<std::byte>> outputs_;
  std::vector<void*> buffer_arguments_;
  std::vector<int64_t> dim_arguments_;
};

class CpuCode final : public LoadedCode {
 public:
  CpuCode(const Program& program, int threads) : program_(program), library_(program), threads_(threads) {}

  std::unique_ptr<Backend> make_backend() const override {
    return std::make_unique<CpuBackend>(program_, library_.entries(), threads_);
  }

 private:
  const Program& program_;
  const Library library_;
  const int threads_;
};

}  // namespace

std::unique_ptr<LoadedCode> load_on_cpu(const Program& program, int threads) {
  return std::make_unique<CpuCode>(program, threads);
}

}  // namespace kiln::runtime
