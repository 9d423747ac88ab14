#include <algorithm>
#include <cmath>

#include "cli/profile/profile.h"
#include "runtime/backend.h"

namespace kiln::cli {
namespace {

/// The format takes microseconds. Eighths of one are exact both in binary and in nanoseconds, so that
/// rounding cannot make slices overlap.
double timestamp(double seconds) { return std::floor(seconds * 8e6) / 8; }

Json slice(const std::string& name, const char* category, double start, double end, const Json& details) {
  return {{"name", name},
          {"cat", category},
          {"ph", "X"},
          {"pid", 1},
          {"tid", 1},
          {"ts", timestamp(start)},
          {"dur", timestamp(end) - timestamp(start)},
          {"args", details}};
}

Json arena_counter(double time, int64_t bytes) {
  return {
      {"name", "arena"}, {"ph", "C"}, {"pid", 1}, {"ts", timestamp(time)}, {"args", {{"live bytes", bytes}}}};
}

Json title(const char* kind, const std::string& name) {
  return {{"name", kind}, {"ph", "M"}, {"pid", 1}, {"tid", 1}, {"args", {{"name", name}}}};
}

}  // namespace

std::string timeline_of(const Profile& profile) {
  const bool on_cpu = runtime::target_kind(profile.model.target()) == "cpu";
  const std::vector<LaunchInfo> launches = profile.model.launches();
  Json events = {
      title("process_name", fmt::format("{} on {}", profile.file, profile.model.target())),
      title("thread_name", on_cpu ? "kernels" : "kernels (the device's durations, laid end to end)")};

  const double origin = profile.last_runs.front().start;
  double time = 0;
  for (size_t number = profile.runs - profile.last_runs.size(); const Recording& run : profile.last_runs) {
    const double start = time = std::max(time, run.start - origin);
    const size_t place_of_run = events.size();
    events.push_back(nullptr);
    for (const Event& event : run.events) {
      // A device says how long a kernel took, but not when it began.
      if (on_cpu) time = std::max(time, event.start - origin);
      const LaunchInfo& launch = launches[event.launch];
      events.push_back(slice(launch.kernel, "kernel", time, time + event.seconds,
                             {{"launch", event.launch}, {"rules", launch.rules}, {"nodes", launch.nodes}}));
      events.push_back(arena_counter(time, profile.arena.live_bytes[event.launch]));
      time += event.seconds;
    }
    events.push_back(arena_counter(time, 0));
    time = std::max(time, start + run.seconds);
    events[place_of_run] = slice("run", "run", start, time, {{"number", ++number}});
  }
  return Json{{"traceEvents", events}}.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace kiln::cli
