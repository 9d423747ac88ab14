#include "support/progress.h"

#include <utility>

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kInterval(50);

thread_local ProgressListener* listener = nullptr;

}  // namespace

Activity::Activity(std::string name, int64_t total) : name_(std::move(name)), total_(total) {
  if (listener != nullptr && listener->activity_ == nullptr) listener->activity_ = this;
}

Activity::~Activity() {
  if (listener == nullptr || listener->activity_ != this) return;
  listener->activity_ = nullptr;
  listener->on_end();
}

void Activity::advance() {
  ++done_;
  check_in();
}

void check_in() {
  if (listener == nullptr || listener->activity_ == nullptr || Clock::now() < listener->due_) return;
  listener->on_progress(*listener->activity_);
  listener->due_ = Clock::now() + kInterval;
}

ProgressListener::ProgressListener()
    : outer_(std::exchange(listener, this)), due_(Clock::now() + kInterval) {}

ProgressListener::~ProgressListener() { listener = outer_; }

}  // namespace kiln
