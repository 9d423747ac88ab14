#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kiln/model.h"
#include "runtime/cpu/team.h"
#include "runtime/inputs.h"
#include "runtime/program.h"

namespace kiln::runtime {

/// Runs a valid program, for one caller at a time. It keeps its memory from run to run, so that a warm
/// run allocates nothing but its outputs.
class Executor {
 public:
  /// `program` and `entries`, the code of its kernels, must outlive the executor.
  Executor(const Program& program, std::span<const KernelEntry> entries, int threads);

  /// If `costs` is not empty, it has an item for each instruction, and each launch adds to its own.
  std::vector<Array> run(const Feeds& feeds, std::span<LaunchCost> costs = {});

 private:
  /// Memory that only grows, and loses its contents when it does.
  class Buffer {
   public:
    std::byte* reserve(int64_t bytes);

   private:
    std::shared_ptr<std::byte> data_;
    int64_t capacity_ = -1;
  };

  void bind_inputs();
  void allocate_outputs();
  void shape_allocated_outputs();

  void execute(size_t begin, size_t end);
  void launch(const Launch& launch);
  void measure(const Launch& launch, LaunchCost& cost);
  void repeat(const Loop& loop, size_t body);
  void read_size(const ReadSize& read);
  void allocate(const Allocate& allocate);

  int64_t value(SizeId size) const { return table_->sizes[size]; }
  std::vector<int64_t> shape_of(const Port& port) const;
  std::byte* address(SlotId id) const;
  void set_dim(uint32_t dim, int64_t value);
  void check_range(uint32_t dim) const;

  const Program& program_;
  const std::span<const KernelEntry> entries_;
  /// The sizes that a ReadSize or a Loop can change, in order.
  std::vector<SizeId> late_sizes_;
  /// For each output, whether it waits for an Allocate.
  const std::vector<bool> late_outputs_;

  // Kept between runs.
  Team team_;
  SizeCache size_cache_;
  Buffer arena_;
  Buffer scratch_;
  std::vector<Buffer> aligned_inputs_;
  std::vector<Buffer> slot_buffers_;

  // The run in progress.
  const SizeTable* table_ = nullptr;
  /// A copy of the cached table, once the run has set a dim.
  SizeTable changed_table_;
  std::vector<const Array*> inputs_;
  std::vector<std::byte*> input_data_;
  std::vector<std::byte*> allocated_data_;
  std::byte* arena_data_ = nullptr;
  std::vector<Array> outputs_;
  std::vector<void*> buffer_arguments_;
  std::vector<int64_t> dim_arguments_;
  std::span<LaunchCost> costs_;
};

}  // namespace kiln::runtime
