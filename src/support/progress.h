#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

namespace kiln {

/// A stretch of long work, of which the listener on this thread hears, if there is one. Of activities that
/// nest, it hears only of the outermost.
class Activity {
 public:
  /// `name` is such as "generating code". A `total` of 0 is work that cannot be counted.
  explicit Activity(std::string name, int64_t total = 0);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  /// Counts one part as done, and checks in. Any thread may call it.
  void advance();

  /// Only on the thread that began the activity.
  void rename(std::string name) { name_ = std::move(name); }

  const std::string& name() const { return name_; }
  int64_t done() const { return done_; }
  int64_t total() const { return total_; }

 private:
  std::string name_;
  const int64_t total_;
  std::atomic<int64_t> done_ = 0;
};

/// Gives this thread's listener its turn, if that is due. Long loops call it, so that they can be stopped.
void check_in();

/// Hears of the activities on the thread that made it, for as long as it lives.
class ProgressListener {
 public:
  ProgressListener(const ProgressListener&) = delete;
  ProgressListener& operator=(const ProgressListener&) = delete;

 protected:
  ProgressListener();
  ~ProgressListener();

 private:
  friend class Activity;
  friend void check_in();

  /// Called at most twenty times a second. What it throws stops the work.
  virtual void on_progress(const Activity& activity) = 0;
  virtual void on_end() noexcept {}

  ProgressListener* const outer_;
  const Activity* activity_ = nullptr;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace kiln
