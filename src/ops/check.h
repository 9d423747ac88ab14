#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "arith/simplify.h"
#include "ir/message.h"
#include "ir/printer.h"
#include "kiln/ops.h"
#include "support/error.h"

namespace kiln::ops {

// How operators validate their inputs. `what` names an operand as a user would: "the weight".

/// No axis is this long, and a few offsets below it add up without overflow.
inline constexpr int64_t kFar = int64_t{1} << 61;

/// While one lives, what `require` cannot decide on this thread goes to `defer`, which must see that it is
/// checked before each run.
class DeferredChecks {
 public:
  using Handler = std::function<void(const Expr& condition, const Message& message)>;

  explicit DeferredChecks(Handler defer);
  ~DeferredChecks();
  DeferredChecks(const DeferredChecks&) = delete;
  DeferredChecks& operator=(const DeferredChecks&) = delete;

  /// Fails if the condition is false, or if there is nobody to defer it to.
  static void add(const Expr& condition, const Message& message);

 private:
  Handler defer_;
  const DeferredChecks* outer_;
};

/// States a condition on extents, with the `Message` for when it does not hold.
template <typename... Args>
void require(const Expr& condition, std::string_view pattern, const Args&... args) {
  if (!can_prove(condition)) DeferredChecks::add(condition, Message(pattern, args...));
}

/// An operator cannot take a symbolic size here. A front end may offer to fix the dimensions in it.
class OpenSizeError : public UnsupportedError {
 public:
  OpenSizeError(const std::string& message, Expr size) : UnsupportedError(message), size_(std::move(size)) {}
  const Expr& size() const { return size_; }

 private:
  Expr size_;
};

/// `value`, which must be a constant.
const Expr& fixed(const Expr& value, std::string_view what);

/// An axis as a position from the front.
size_t resolve_axis(int64_t axis, size_t rank);

/// The same for several, which must be distinct.
std::vector<size_t> resolve_axes(const Axes& axes, size_t rank);

/// For each axis of a tensor, whether it is among `axes`.
std::vector<bool> axis_mask(const Axes& axes, size_t rank);

/// first, first + 1, ..., rank - 1.
Axes axes_from(size_t first, size_t rank);

void check_rank(const Tensor& x, size_t rank, std::string_view what);
void check_min_rank(const Tensor& x, size_t rank, std::string_view what);
void check_shape(const Tensor& x, const Shape& shape, std::string_view what);
void check_extents(const Shape& shape, std::string_view what);
void check_float(const Tensor& x, std::string_view what);
void check_integer(const Tensor& x, std::string_view what);
void check_same_type(const std::vector<Tensor>& operands);

}  // namespace kiln::ops
