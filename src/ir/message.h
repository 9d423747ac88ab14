#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "ir/traverse.h"

namespace kiln {

/// An extent as a user knows it when compiling: a number, the name of a dimension, or else "?".
std::string describe(const Expr& extent);
/// "[batch, 3, ?]"
std::string describe(const Shape& shape);

/// A text about sizes, some of which only a run can fill in.
class Message {
 public:
  /// Continues the message with the value of a size, and the text after that.
  struct Detail {
    Expr number;
    std::string text;
  };

  Message() = default;

  /// Each "{}" stands for the next argument: an extent, a shape, another message, or whatever fmt prints.
  template <typename... Args>
  explicit Message(std::string_view pattern, const Args&... args) {
    ((append_until_field(pattern), append(args)), ...);
    append_text(pattern);
  }

  const std::string& start() const { return start_; }
  const std::vector<Detail>& details() const { return details_; }

  /// With each size as `value_of` has it.
  std::string text(ExprRewrite value_of) const;
  /// With what is known of the sizes when compiling.
  std::string text() const;

 private:
  void append_until_field(std::string_view& pattern);
  void append_text(std::string_view text);
  void append(const Expr& size);
  void append(const Shape& shape);
  void append(const Message& message);
  template <typename Value>
  void append(const Value& value) {
    append_text(fmt::format("{}", value));
  }

  std::string start_;
  std::vector<Detail> details_;
};

}  // namespace kiln
