#pragma once

#include "kiln/error.h"

namespace kiln {

// Errors that have a status of their own in the C interface. To C++ and Python they are just `Error`.

/// The caller's arguments or inputs are at fault, and nothing has been done with them.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace kiln
