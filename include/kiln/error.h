#pragma once

#include <stdexcept>

namespace kiln {

/// The base of everything that Kiln throws. The message names the cause in the user's terms.
class [[gnu::visibility("default")]] Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A valid model or program that Kiln cannot compile yet. Never an internal fault.
class [[gnu::visibility("default")]] UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// A schedule step that was refused. The schedule is as it was before the step.
class [[gnu::visibility("default")]] ScheduleError : public Error {
 public:
  using Error::Error;
};

/// A fault in Kiln itself.
class [[gnu::visibility("default")]] InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace kiln
