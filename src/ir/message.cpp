#include "ir/message.h"

#include "support/containers.h"
#include "support/error.h"

namespace kiln {

std::string describe(const Expr& extent) {
  if (const auto number = extent.as_int()) return std::to_string(*number);
  return is_dim(extent) ? name_of(extent) : "?";
}

std::string describe(const Shape& shape) { return Message("{}", shape).text(); }

std::string Message::text(ExprRewrite value_of) const {
  std::string text = start_;
  for (const Detail& detail : details_) text += describe(value_of(detail.number)) + detail.text;
  return text;
}

std::string Message::text() const {
  return text([](const Expr& size) { return size; });
}

void Message::append_until_field(std::string_view& pattern) {
  const size_t field = pattern.find("{}");
  KILN_ASSERT(field != std::string_view::npos);
  append_text(pattern.substr(0, field));
  pattern.remove_prefix(field + 2);
}

void Message::append_text(std::string_view text) {
  (details_.empty() ? start_ : details_.back().text) += text;
}

void Message::append(const Expr& size) {
  if (is_const(size) || !is_size(size)) return append_text(describe(size));
  details_.push_back({size});
}

void Message::append(const Shape& shape) {
  append_text("[");
  for (const Expr& extent : shape) {
    if (&extent != &shape.front()) append_text(", ");
    append(extent);
  }
  append_text("]");
}

void Message::append(const Message& message) {
  append_text(message.start_);
  kiln::append(details_, message.details_);
}

}  // namespace kiln
