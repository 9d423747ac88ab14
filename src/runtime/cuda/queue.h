// The order of an executor's work.
//
// A run goes on the executor's own stream and is waited for, or on the caller's and is not. A run of the
// second kind leaves an event behind. Whatever it used keeps that event, and its next user waits for it.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kiln/cuda.h"
#include "runtime/blocks.h"
#include "runtime/cuda/context.h"

namespace kiln::runtime::cuda {

/// The end of a run that the host did not wait for. Null stands for work that is done.
using RunEnd = std::shared_ptr<const Owned<CUevent_st>>;

/// For destructors: it fails only where `Release` does.
void wait_before_release(const RunEnd& end) noexcept;

/// The handle by which a caller's stream is known, on any thread.
CUstream_st* named_stream(CudaStream stream);

/// Throws unless the stream is in `context`, which must be current.
void check_context_of(CUstream_st* stream, CUctx_st* context);

/// The context must be current for each call.
class Queue {
 public:
  explicit Queue(CUctx_st* context);

  CUctx_st* context() const { return context_; }
  /// The caller's during a run on that, and otherwise its own.
  CUstream_st* stream() const { return stream_; }
  /// Of the run in progress, if that is on the caller's stream. `finish` records it.
  const RunEnd& end() const { return end_; }

  /// Starts a run, which follows the last one whatever their streams.
  void begin(std::optional<CudaStream> callers);
  /// Waits for the run, or else records its end and holds `inputs` until then.
  void finish(std::span<const Array* const> inputs);
  /// Waits for what a failed run has queued.
  void abandon() noexcept;

  /// Puts later work after `end`.
  void follow(const RunEnd& end);
  /// Puts later work after what the legacy stream has now.
  void follow_legacy_stream();
  void wait() const;
  /// For a destructor. The context need not be current.
  void wait_for_last_run() const noexcept { wait_before_release(last_end_); }

  /// Gives an executor's own `Memory` or `PinnedMemory` at least `bytes`. If it grows, its contents are lost.
  template <typename Kind>
  Kind& reserve(Kind& memory, int64_t bytes, std::string_view purpose) const {
    if (memory.holds(bytes)) return memory;
    const int64_t capacity = memory.bytes();
    if (memory.holds(0)) wait();
    memory = {};  // The old block goes first, so that the two are never held at once.
    return memory = Kind(context_, with_headroom(bytes, capacity), purpose);
  }

 private:
  /// A run on a caller's stream.
  struct QueuedRun {
    RunEnd end;
    std::vector<Array> inputs;
  };

  void release_inputs_of_ended_runs();
  RunEnd unused_event();
  void return_to_own_stream() noexcept;

  CUctx_st* const context_;
  const Owned<CUstream_st> own_stream_;
  const Owned<CUevent_st> legacy_mark_;
  CUstream_st* stream_;
  RunEnd end_;
  RunEnd last_end_;
  /// What `stream_` was last told to wait for.
  RunEnd followed_;
  /// The oldest first.
  std::deque<QueuedRun> in_flight_;
  std::vector<RunEnd> past_ends_;
};

}  // namespace kiln::runtime::cuda
