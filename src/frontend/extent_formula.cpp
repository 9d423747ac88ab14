// A recursive-descent parser for the formulas that exporters write as the names of dimensions:
//
//     sum     = product {("+" | "-") product}
//     product = operand {("*" | "/" | "//") operand}
//     operand = ["floor" | "ceiling"] "(" sum ")" | dimension | integer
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
  Expr numerator;
  Expr denominator = 1;

  Expr floor() const { return numerator / denominator; }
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
      const Expr scaled = term.numerator * value.denominator;
      value = {value.numerator * term.denominator + (adds ? scaled : -scaled),
               value.denominator * term.denominator};
    }
  }

  Fraction product() {
    for (Fraction value = operand();;) {
      if (take("*")) {
        const Fraction factor = operand();
        value = {value.numerator * factor.numerator, value.denominator * factor.denominator};
      } else if (const bool floors = take("//"); floors || take("/")) {
        const Fraction divisor = operand();
        value = {value.numerator * divisor.denominator, value.denominator * divisor.numerator};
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
      return {ceil_div(value.numerator, value.denominator)};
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
