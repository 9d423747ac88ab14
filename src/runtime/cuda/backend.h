#pragma once

#include <deque>
#include <list>
#include <optional>

#include "runtime/cuda/blocks.h"
#include "runtime/cuda/code.h"
#include "runtime/cuda/graph.h"

namespace kiln::runtime::cuda {

/// One executor's stream, arena and graphs. The context is current from `begin` to `finish` or `abandon`.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Code& code);

  bool takes_cuda_arrays() const override { return true; }
  BlockQueue& blocks() override { return blocks_; }
  void begin(const Run& run) override;
  bool replay(const Run& run) override;
  void launch(const Run& run, const Launch& launch, size_t position, double* seconds) override;
  int64_t read_size(const Run& run, SlotId slot) override;
  void allocate(SlotId slot, int64_t bytes) override;
  void allocate_output(size_t port, int64_t bytes, std::byte* buffer) override;
  Array take_output(size_t port, DType dtype, std::vector<int64_t> shape, std::byte* buffer) override;
  void finish() override;
  void abandon() noexcept override;

 private:
  struct Input {
    Address address = 0;
    /// For an input that kernels cannot read where it is.
    Memory copy;
  };

  struct Output {
    Address address = 0;
    /// For an output that goes to the host.
    Memory staging;
    /// The blocks that callers were given last, with this run's in front.
    std::deque<std::shared_ptr<const Memory>> lent;
  };

  /// Input shapes that have run to the end.
  struct KnownShapes {
    std::vector<int64_t> dims;
    /// Built when they come a second time, so that shapes that never return cost nothing.
    std::optional<Graph> graph;
  };

  struct Timer {
    Owned<CUevent_st> start;
    Owned<CUevent_st> stop;
    double* seconds = nullptr;
  };

  void wait_for_device_inputs(const Run& run);
  void bind(Input& input, const Array& array);
  Address lend(Output& output, int64_t bytes);
  Address address_of(const Run& run, SlotId id) const;
  bool resolve(const Run& run, const Launch& launch, KernelCall& call) const;
  Timer& next_timer();
  void read_timers();

  const Code& code_;
  CUctx_st* const context_;
  /// A graph holds each launch at most once.
  const bool has_loops_;
  Owned<CUstream_st> stream_;
  Owned<CUevent_st> inputs_ready_;
  DeviceBlocks blocks_ = {nullptr, nullptr};
  Memory arena_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<Memory> slots_;
  /// The most recent first.
  std::list<KnownShapes> known_shapes_;
  std::vector<Timer> timers_;

  // The run in progress.
  std::optional<ContextScope> scope_;
  bool keeps_outputs_on_device_ = false;
  std::optional<std::vector<int64_t>> new_dims_;
  size_t timers_used_ = 0;
  int64_t size_read_ = 0;
  /// One for each instruction, so that a warm run allocates none.
  std::vector<KernelCall> calls_;
  std::vector<void*> pointers_;
};

}  // namespace kiln::runtime::cuda
