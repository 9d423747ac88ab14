#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kiln/stream.h"
#include "runtime/backend.h"
#include "runtime/stream_state.h"

namespace kiln::runtime {

/// Interprets the instructions of a valid program, for one caller at a time. It knows no device: it works out
/// every size, and leaves memory and kernels to a backend. In a run:
///
///   1. The inputs are checked, the dims are read off them and off any state, and every size is evaluated.
///   2. The backend takes the inputs, and gives memory to the outputs.
///   3. The instructions are followed. When one sets a dim, only the sizes that depend on late dims change.
///   4. The backend hands over the outputs, and waits for the device.
class Executor {
 public:
  /// `program` must outlive the executor.
  Executor(const Program& program, std::unique_ptr<Backend> backend);

  /// `Stream::run`. If `costs` is not empty, it has an item for each instruction, and each launch adds
  /// to its own.
  std::vector<Array> run(const Feeds& feeds, StreamState& state, OutputBuffers buffers = {},
                         const Stream::Review& review = {}, std::span<LaunchCost> costs = {});

  /// `Stream::enqueue`.
  std::vector<Array> enqueue(const Feeds& feeds, StreamState& state, CudaStream stream);

  BlockQueue& blocks() { return backend_->blocks(); }

 private:
  static constexpr int64_t kUnallocated = -1;

  void accept(const Feeds& feeds, size_t opening_checks);
  void check_inputs_are_reachable() const;
  void allocate_outputs();
  void allocate_output(size_t port, int64_t bytes);
  std::byte* buffer_for(size_t port, int64_t bytes) const;
  Array take_output(size_t port);

  void execute(size_t begin, size_t end);
  void launch(const Launch& launch, size_t position);
  void launch_gathered();
  void repeat(const Loop& loop, size_t body);
  void read_size(const ReadSize& read);
  void allocate(const Allocate& allocate);

  int64_t value(SizeId size) const { return run_.value(size); }
  int64_t bytes_at(SizeId size) const;
  int64_t bytes_of(const Port& output) const;
  std::vector<int64_t> shape_of(const Port& port) const;
  void check_allocated(SlotId id) const;
  void set_dim(uint32_t dim, int64_t value);
  void check_range(uint32_t dim) const;

  const Program& program_;
  const std::unique_ptr<Backend> backend_;
  /// The sizes that depend on a late dim, in order.
  std::vector<SizeId> late_sizes_;
  /// For each output, whether it waits for an Allocate.
  const std::vector<bool> late_outputs_;
  /// Whether launches are collected and handed to the backend together, as for a CUDA graph. That is
  /// impossible if a Loop may repeat one, or an Allocate may move its memory in the meantime.
  const bool can_gather_;
  SizeSolver solver_;

  // The run in progress.
  Run run_;
  /// A copy of the cached table, once the run has set a dim.
  SizeTable changed_table_;
  std::vector<bool> allocated_slots_;
  std::vector<int64_t> output_bytes_;
  StreamState* state_ = nullptr;
  OutputBuffers buffers_;
  std::span<LaunchCost> costs_;
  /// The positions of the launches that have been put off.
  std::vector<size_t> gathered_;
};

/// Takes the costs that `Executor::run` has filled in, and keeps those that belong to launches.
std::vector<LaunchCost> costs_of_launches(const Program& program, std::span<const LaunchCost> by_instruction);

}  // namespace kiln::runtime
