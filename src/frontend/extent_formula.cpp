#include "frontend/extent_formula.h"

#include <cctype>
#include <charconv>

#include "arith/simplify.h"

namespace kiln {
namespace {

/// Any real formula is shorter, and this bounds the recursion.
constexpr size_t kLongestFormula = 256;

/// Exporters print formulas with SymPy, in which "/" is exact: W/2 + 1/2 is 5 for 9.
struct Fraction {
  Expr above;
  Expr below = 1;

  Expr floor() const { return above / below; }
};

class FormulaParser {
 public:
  FormulaParser(std::string_view text, const std::map<std::string, Expr>& dimensions)
      : rest_(text), dimensions_(dimensions) {}

  std::optional<Expr> parse() {
    const Expr value = sum().floor();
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

  Fraction sum() {
    for (Fraction value = product();;) {
      const bool adds = take("+");
      if (!adds && !take("-")) return value;
      const Fraction term = product();
      const Expr scaled = term.above * value.below;
      value = {value.above * term.below + (adds ? scaled : -scaled), value.below * term.below};
    }
  }

  Fraction product() {
    for (Fraction value = operand();;) {
      if (take("*")) {
        const Fraction factor = operand();
        value = {value.above * factor.above, value.below * factor.below};
      } else if (const bool floors = take("//"); floors || take("/")) {
        const Fraction divisor = operand();
        value = {value.above * divisor.below, value.below * divisor.above};
        if (floors) value = {value.floor()};
      } else {
        return value;
      }
    }
  }

  Fraction operand() {
    if (take("floor(")) return {in_brackets().floor()};
    if (take("ceiling(")) {
      const Fraction value = in_brackets();
      return {ceil_div(value.above, value.below)};
    }
    if (take("(")) return in_brackets();
    const auto is_in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_in_word));
    rest_.remove_prefix(word.size());
    if (dimensions_.contains(word)) return {dimensions_.at(word)};
    int32_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    is_valid_ = is_valid_ && error == std::errc() && end == word.data() + word.size();
    return {number};
  }

  Fraction in_brackets() {
    Fraction value = sum();
    is_valid_ = take(")") && is_valid_;
    return value;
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
