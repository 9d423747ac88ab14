#include "cli/progress_line.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/environment.h"
#include "support/os/interrupt_hook.h"
#include "support/os/terminal.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

/// Work that is over by then needs no line.
constexpr double kQuietSeconds = 0.3;
constexpr int64_t kBarWidth = 24;
constexpr std::string_view kWipe = "\r\x1b[K";

std::atomic<bool> is_shown = false;

/// 0 unless the standard error is a terminal that can wipe a line.
size_t terminal_width() {
  const auto columns = terminal_columns(stderr);
  if (!columns || environment_variable("TERM") == "dumb") return 0;
  return *columns > 0 ? *columns : 80;
}

std::string describe(const Activity& activity) {
  const std::string name = printable(activity.name());
  if (activity.total() == 0) return name;
  const int64_t done = std::min(activity.done(), activity.total());
  const std::string bar(kBarWidth * done / activity.total(), '=');
  return fmt::format("[{:<{}}] {}/{}  {}", bar, kBarWidth, done, activity.total(), name);
}

}  // namespace

ProgressLine::ProgressLine() { on_interrupt(wipe_progress_line); }

void ProgressLine::on_progress(const Activity& activity) {
  const size_t width = terminal_width();
  if (width == 0 || process_id() != owner_ || stopwatch_.seconds() < kQuietSeconds) return;
  const std::string line = fmt::format("{:5.1f} s  {}", stopwatch_.seconds(), describe(activity));
  is_shown = true;
  write_to_standard_error(fmt::format("{}{:.{}}", kWipe, line, width - 1));
}

void ProgressLine::on_end() noexcept {
  if (process_id() == owner_) wipe_progress_line();
}

void wipe_progress_line() {
  if (is_shown.exchange(false)) write_to_standard_error(kWipe);
}

}  // namespace kiln::cli
