#include "runtime/cuda/queue.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::runtime::cuda {
namespace {

void check_is_not_captured(CUstream_st* stream) {
  CaptureStatus capture = CaptureStatus::None;
  driver().stream_is_capturing(stream, &capture);
  if (capture != CaptureStatus::None) {
    fail<ArgumentError>(
        "the CUDA stream is being captured, and a graph cannot hold memory that Kiln's later runs use\n"
        "  hint: run the model outside the capture; it replays a graph of its own");
  }
}

}  // namespace

void wait_before_release(const RunEnd& end) noexcept {
  if (!end) return;
  const Release<CUevent_st> wait = {end->get_deleter().context, driver().event_synchronize.unchecked};
  wait(end->get());
}

CUstream_st* named_stream(CudaStream stream) {
  return stream == nullptr || stream == per_thread_stream() ? legacy_stream() : stream;
}

void check_context_of(CUstream_st* stream, CUctx_st* context) {
  CUctx_st* owner = nullptr;
  driver().stream_get_context(stream, &owner);
  if (owner != context) {
    fail<ArgumentError>(
        "the CUDA stream is not in the primary context of the model's device\n"
        "  hint: make the stream on that device, or set KILN_DEVICE before loading the model");
  }
}

Queue::Queue(CUctx_st* context)
    : context_(context),
      own_stream_(create_stream(context)),
      legacy_mark_(create_event(context, kEventDisableTiming)),
      stream_(own_stream_.get()) {}

void Queue::begin(std::optional<CudaStream> callers) {
  release_inputs_of_ended_runs();
  if (callers) {
    CUstream_st* const stream = *callers != nullptr ? *callers : legacy_stream();
    check_is_not_captured(stream);
    check_context_of(stream, context_);
    end_ = unused_event();
    stream_ = stream;
    followed_.reset();
  }
  follow(last_end_);
}

void Queue::finish(std::span<const Array* const> inputs) {
  if (end_) {
    driver().event_record(end_->get(), stream_);
    QueuedRun& run = in_flight_.emplace_back(QueuedRun{.end = end_});
    for (const Array* input : inputs) {
      if (input->cuda_device()) run.inputs.push_back(*input);
    }
  } else {
    wait();
    release_inputs_of_ended_runs();
  }
  last_end_ = end_;
  return_to_own_stream();
}

void Queue::abandon() noexcept {
  // The error that ended the run is the one to report.
  driver().stream_synchronize.unchecked(stream_);
  return_to_own_stream();
}

void Queue::return_to_own_stream() noexcept {
  stream_ = own_stream_.get();
  end_.reset();
  followed_.reset();
}

void Queue::follow(const RunEnd& end) {
  if (!end || end == end_ || end == followed_) return;
  driver().stream_wait_event(stream_, end->get(), 0);
  followed_ = end;
}

void Queue::follow_legacy_stream() {
  driver().event_record(legacy_mark_.get(), legacy_stream());
  driver().stream_wait_event(stream_, legacy_mark_.get(), 0);
}

void Queue::wait() const { driver().stream_synchronize(stream_); }

/// This is also where the fault of an earlier run's kernel comes to light, unless the caller has waited.
void Queue::release_inputs_of_ended_runs() {
  while (!in_flight_.empty()) {
    const Status status = driver().event_query.unchecked(in_flight_.front().end->get());
    if (status == Status::NotReady) return;
    past_ends_.push_back(std::move(in_flight_.front().end));
    in_flight_.pop_front();
    try {
      check(status, driver().event_query.name);
    } catch (const Error&) {
      rethrow_with_context("an earlier run on a CUDA stream");
    }
  }
}

RunEnd Queue::unused_event() {
  const auto unused = std::ranges::find(past_ends_, 1, &RunEnd::use_count);
  if (unused == past_ends_.end()) {
    // These events are all still held elsewhere, as by outputs that the caller keeps. Forgetting them keeps
    // this search short, and their holders will destroy them.
    constexpr size_t kMostKept = 16;
    if (past_ends_.size() > kMostKept) past_ends_.clear();
    return std::make_shared<Owned<CUevent_st>>(create_event(context_, kEventDisableTiming));
  }
  RunEnd event = std::move(*unused);
  past_ends_.erase(unused);
  return event;
}

}  // namespace kiln::runtime::cuda
