#pragma once

#include <atomic>

#include "bindings/exit.h"
#include "support/error.h"
#include "support/os/ids.h"
#include "support/progress.h"

namespace kiln::python {

/// Lets one thread end the long work of another.
struct Stop {
  /// The one that this thread's work heeds.
  static inline thread_local const Stop* current = nullptr;

  std::atomic<bool> is_requested = false;
};

/// Releases the GIL for long work, and runs Python's signal handlers whenever the work checks in. What one of
/// them raises, such as KeyboardInterrupt, stops it.
class Interruptible final : public ProgressListener {
  void on_progress(const Activity& /*activity*/) override {
    stop_if_exiting();
    if (Stop::current != nullptr && Stop::current->is_requested) fail("the work was stopped on request");
    // Handlers run only on the main thread, so the others need not wait for the GIL.
    if (!is_main_thread()) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

  const WithoutGil release_;
  const Activity whole_{"working"};
};

}  // namespace kiln::python
