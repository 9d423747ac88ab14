// The CUDA backend.
//
// A launch costs the host more than a small kernel takes, so the launches between two reads of a size are
// replayed as one CUDA graph. A program with a Loop or an Allocate, and a run that is timed, queue each
// launch instead.
//
// It waits only for streams and events, never for the context, which other libraries share. Freeing memory
// may wait for the whole device, so a warm run allocates and frees nothing.
#pragma once

#include <optional>

#include "runtime/cuda/blocks.h"
#include "runtime/cuda/code.h"
#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/output_pool.h"
#include "runtime/cuda/staging.h"

namespace kiln::runtime::cuda {

/// One executor's queue, arena and graphs. The context is current from `begin` to `finish` or `abandon`.
class CudaBackend final : public Backend {
 public:
  /// The context must be current.
  explicit CudaBackend(const Code& code);
  ~CudaBackend() override { queue_.wait_for_last_run(); }

  bool takes_cuda_arrays() const override { return true; }
  BlockQueue& blocks() override { return blocks_; }
  void begin(const Run& run) override;
  bool gathers_launches() const override { return true; }
  void launch_all(const Run& run, std::span<const size_t> positions) override;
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
    Staging staging;
  };

  struct Output {
    Address address = 0;
    /// For an output that goes to the host.
    Memory memory;
    Staging staging;
    /// For one that stays on the device.
    std::shared_ptr<OutputPool> pool = std::make_shared<OutputPool>();
    std::shared_ptr<const Memory> lent;
  };

  struct Timer {
    Owned<CUevent_st> start;
    Owned<CUevent_st> stop;
    double* seconds = nullptr;
  };

  void check_devices_of_inputs(const Run& run) const;
  void bind(Input& input, const Array& array);
  Address address_of(const Run& run, SlotId id) const;
  bool resolve(const Run& run, const Launch& launch, KernelCall& call) const;
  Timer& next_timer();
  void read_timers();
  void end_run() noexcept;

  const Code& code_;
  CUctx_st* const context_;
  Queue queue_;
  DeviceBlocks blocks_;
  Memory arena_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<Memory> slots_;
  Staging size_staging_;
  GraphCache graphs_;
  std::vector<Timer> timers_;

  // The run in progress.
  std::optional<ContextScope> scope_;
  std::span<const Array* const> fed_;
  bool keeps_outputs_on_device_ = false;
  size_t timers_used_ = 0;
  std::vector<int64_t> graph_key_;
  /// One for each instruction, so that a warm run allocates none.
  std::vector<KernelCall> calls_;
  std::vector<void*> pointers_;
};

}  // namespace kiln::runtime::cuda
