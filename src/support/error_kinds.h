#pragma once

#include "kiln/error.h"

namespace kiln {

// Errors that Kiln itself tells apart, as by a status of their own in the C interface. To C++ they are just
// `Error`. `rethrow_with_context` must name each.

/// The caller's arguments or inputs are at fault, and nothing has been done with them.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// The inputs break what the model declares of their sizes: that two are equal, or that one is a formula.
class DisagreementError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

/// A run has found that its data breaks a condition of the model, as an index out of range does.
class ConditionError : public Error {
 public:
  using Error::Error;
};

/// An ONNX model is damaged or ill-formed, so that no inputs could suit it.
class MalformedModelError : public Error {
 public:
  using Error::Error;
};

class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace kiln
