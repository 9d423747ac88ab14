#include "bindings/exit.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "cache/cache.h"
#include "support/os/exit_hook.h"
#include "support/os/fork_hooks.h"

namespace kiln::python {
namespace {

using namespace std::chrono_literals;

/// Work checks in far more often than this, but a kernel or a user's rule may take any time.
constexpr auto kPatience = 2s;

/// It does not derive from `std::exception`, so that nothing takes it for a failure to report.
struct Exiting {};

/// How many `DelayExit`s are alive in the process, and in this thread.
std::atomic<int> delays = 0;
thread_local int own_delays = 0;
/// The thread that finalises Python, once Kiln has closed. It may go on using Kiln.
std::atomic<std::thread::id> closer;
bool has_begun_to_exit = false;

bool is_shut_out() {
  const std::thread::id thread = closer;
  return thread != std::thread::id() && thread != std::this_thread::get_id();
}

[[noreturn]] void sleep_for_good() {
  while (true) std::this_thread::sleep_for(24h);
}

/// Runs ahead of the destructors of statics, and skips them if a thread may still be using any.
void leave_statics_to_stragglers(int status, void* /*nothing*/) {
  if (delays <= 0) return;
  wait_for_cache();
  std::fflush(nullptr);
  std::_Exit(status);
}

void close() {
  closer = std::this_thread::get_id();
  // What the frames of daemon threads hold is never released, which is no fault to report.
  nb::set_leak_warnings(false);
  if (delays <= 0) return;
  const nb::gil_scoped_release release;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (delays > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
  on_exit_with_status(leave_statics_to_stragglers);
}

}  // namespace

DelayExit::DelayExit() {
  // A thread that slept within an outer stretch would never end it.
  if (own_delays == 0 && is_shut_out()) {
    PyEval_SaveThread();
    sleep_for_good();
  }
  ++delays;
  ++own_delays;
}

DelayExit::~DelayExit() {
  --delays;
  --own_delays;
}

WithoutGil::~WithoutGil() {
  if (is_shut_out()) {
    --delays;
    sleep_for_good();
  }
  PyEval_RestoreThread(state_);
}

void stop_if_exiting() {
  if (is_shut_out()) throw Exiting();
}

void bind_exit() {
  // Any exit handler may wait for a thread that uses Kiln, so Kiln closes after the last of them: when
  // `atexit` lets go of its handlers' arguments.
  const nb::capsule last(&closer, [](void* /*unused*/) noexcept {
    if (has_begun_to_exit) close();
  });
  const nb::object note = nb::cpp_function([](nb::handle /*last*/) { has_begun_to_exit = true; });
  nb::module_::import_("atexit").attr("register")(note, last);
  // A child has none of its parent's other threads.
  on_fork({.in_child = [] { delays = own_delays; }});
}

}  // namespace kiln::python
