#include "frontend/extent_formula.h"

#include <cctype>
#include <charconv>

#include "arith/simplify.h"

namespace kiln {
namespace {

/// Any real formula is shorter, and this bounds the recursion.
constexpr size_t kLongestFormula = 256;

class FormulaParser {
 public:
  FormulaParser(std::string_view text, const std::map<std::string, Expr>& dimensions)
      : rest_(text), dimensions_(dimensions) {}

  std::optional<Expr> parse() {
    const Expr value = sum();
    skip_spaces();
    return is_valid_ && rest_.empty() ? std::optional(simplify(cast(DType::I64, value))) : std::nullopt;
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool take(std::string_view symbol) {
    skip_spaces();
    const bool is_next = rest_.starts_with(symbol);
    if (is_next) rest_.remove_prefix(symbol.size());
    return is_next;
  }

  Expr sum() {
    for (Expr value = product();;) {
      if (take("+")) {
        value = value + product();
      } else if (take("-")) {
        value = value - product();
      } else {
        return value;
      }
    }
  }

  Expr product() {
    for (Expr value = operand();;) {
      if (take("*")) {
        value = value * operand();
      } else if (take("//") || take("/")) {
        value = value / operand();
      } else {
        return value;
      }
    }
  }

  Expr operand() {
    if (take("(")) {
      Expr value = sum();
      is_valid_ = take(")") && is_valid_;
      return value;
    }
    const auto is_in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_in_word));
    rest_.remove_prefix(word.size());
    if (dimensions_.contains(word)) return dimensions_.at(word);
    int32_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    is_valid_ = is_valid_ && error == std::errc() && end == word.data() + word.size();
    return number;
  }

  std::string_view rest_;
  const std::map<std::string, Expr>& dimensions_;
  bool is_valid_ = true;
};

}  // namespace

std::optional<Expr> parse_extent(std::string_view text, const std::map<std::string, Expr>& dimensions) {
  if (text.size() > kLongestFormula) return std::nullopt;
  return FormulaParser(text, dimensions).parse();
}

}  // namespace kiln
