#include "cli/progress_line.h"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "support/environment.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

/// Work that is over by then needs no line.
constexpr double kQuietSeconds = 0.3;
constexpr int64_t kBarWidth = 24;
constexpr std::string_view kWipe = "\r\x1b[K";

std::atomic<bool> is_shown = false;

void write_out(std::string_view text) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), text.size());
}

/// The process dies of the signal, so that a shell's loop stops too.
void wipe_and_die(int number) {
  wipe_progress_line();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

/// 0 unless the standard error is a terminal that can wipe a line.
size_t terminal_width() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || environment_variable("TERM") == "dumb") {
    return 0;
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::string describe(const Activity& activity) {
  const std::string name = printable(activity.name());
  if (activity.total() == 0) return name;
  const int64_t done = std::min(activity.done(), activity.total());
  const std::string bar(kBarWidth * done / activity.total(), '=');
  return fmt::format("[{:<{}}] {}/{}  {}", bar, kBarWidth, done, activity.total(), name);
}

}  // namespace

ProgressLine::ProgressLine() {
  for (const int number : {SIGINT, SIGTERM}) {
    if (std::signal(number, wipe_and_die) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

void ProgressLine::on_progress(const Activity& activity) {
  const size_t width = terminal_width();
  if (width == 0 || getpid() != owner_ || stopwatch_.seconds() < kQuietSeconds) return;
  const std::string line = fmt::format("{:5.1f} s  {}", stopwatch_.seconds(), describe(activity));
  is_shown = true;
  write_out(fmt::format("{}{:.{}}", kWipe, line, width - 1));
}

void ProgressLine::on_end() noexcept {
  if (getpid() == owner_) wipe_progress_line();
}

void wipe_progress_line() {
  if (is_shown.exchange(false)) write_out(kWipe);
}

}  // namespace kiln::cli
