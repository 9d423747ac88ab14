#pragma once

#include "kiln/runtime.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::capi {

class BufferTooSmall : public Error {
 public:
  using Error::Error;
};

/// Call from a catch block: keeps the message for `kiln_last_error`, and returns the error's status.
kiln_status report_exception(kiln_status usual) noexcept;

/// Keeps exceptions from reaching C. `usual` is the status of an `Error` that has none of its own.
template <typename Body>
kiln_status guarded(kiln_status usual, const Body& body) noexcept {
  try {
    body();
    return KILN_OK;
  } catch (...) {
    return report_exception(usual);
  }
}

template <typename T>
T* non_null(T* argument, const char* name) {
  if (argument == nullptr) fail<ArgumentError>("the argument '{}' is NULL", name);
  return argument;
}

/// `guarded`, for a call that returns a pointer through `result`. The pointer is null after a failure.
template <typename T, typename Make>
kiln_status give(T** result, const char* name, kiln_status usual, const Make& make) noexcept {
  return guarded(usual, [&] {
    *non_null(result, name) = nullptr;
    *result = make();
  });
}

}  // namespace kiln::capi
