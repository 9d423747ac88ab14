// Lets Python exit while daemon threads are inside Kiln.
//
// Once Python finalises, it ends any thread that asks for the GIL by unwinding its stack, which C++ frames do
// not survive. After that, the C library destroys LLVM's statics under any compile that is still going. So
// just before all this, Kiln closes: work on other threads stops where it next checks in, and those threads
// sleep until the process has gone.
#pragma once

#include "bindings/bindings.h"

namespace kiln::python {

/// A stretch in which this thread, which has the GIL, may lose it under C++ frames, as by calling into
/// Python. Closing waits for its end. If Kiln has closed, a thread sleeps instead of entering its outermost
/// one.
class DelayExit {
 public:
  DelayExit();
  DelayExit(const DelayExit&) = delete;
  DelayExit& operator=(const DelayExit&) = delete;
  ~DelayExit();
};

/// Releases the GIL. If Kiln closes meanwhile, the destructor never returns.
class WithoutGil {
 public:
  WithoutGil() = default;
  ~WithoutGil();

 private:
  const DelayExit delay_;
  PyThreadState* const state_ = PyEval_SaveThread();
};

/// If Kiln has closed, unwinds the work as far as its `WithoutGil`.
void stop_if_exiting();

}  // namespace kiln::python
