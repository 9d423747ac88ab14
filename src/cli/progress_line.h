#pragma once

#include "cli/timing.h"
#include "support/os/ids.h"
#include "support/progress.h"

namespace kiln::cli {

/// Shows long work on one line of the standard error, if that is a terminal. The line is wiped when the work
/// ends, or when Ctrl-C ends the process.
class ProgressLine final : public ProgressListener {
 public:
  ProgressLine();

 private:
  void on_progress(const Activity& activity) override;
  void on_end() noexcept override;

  Stopwatch stopwatch_;
  /// The child of a fork leaves the line to its parent.
  const ProcessId owner_ = process_id();
};

/// Makes room for a message. The line comes back below it.
void wipe_progress_line();

}  // namespace kiln::cli
