// Floor division and modulo in canonical form: taken apart where ranges allow, and put together again.
#include <numeric>

#include "arith/analyzer.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// The constant divisor of an `op` atom, or 0.
int64_t divisor_of(const Expr& atom, Op op) {
  return atom->op == op ? std::max<int64_t>(atom->operands[1].as_int().value_or(0), 0) : 0;
}

Expr make_atom(Op op, const Linear& a, const Linear& b) { return make(op, {a.expr(), b.expr()}); }

bool has_all_terms(const Linear& sum, const Linear& part) {
  return std::ranges::all_of(
      part.terms(), [&](const Term& term) { return sum.coefficient(term.atom) == term.coefficient; });
}

/// The remainders among the factors of the terms.
std::vector<Expr> remainders(const Linear& sum) {
  const auto is_remainder = [](const Expr& factor) { return factor->op == Op::FloorMod && is_index(factor); };
  std::vector<Expr> found;
  for (const Term& term : sum.terms()) append(found, filter(factors_of(term.atom), is_remainder));
  return found;
}

/// `value = high * radix + low`, with `low` in [0, radix), where the divisor is `factor * radix`.
struct OpenDigits {
  int64_t factor;
  Linear radix;
  Linear high;
  Linear low;
};

/// Like `split_digits`, for a symbolic divisor. With `j` below `n`, `(i * n + j) // (4 * n)` is `i // 4`.
std::optional<OpenDigits> split_open_digit(Analyzer& analyzer, const Linear& value, const Linear& divisor) {
  int64_t factor = divisor.constant();
  for (const Term& term : divisor.terms()) factor = std::gcd(factor, term.coefficient);
  // The radix takes as much of that as the high terms have.
  const Linear unit = divisor.split_by(factor).first;
  const Linear multiples = value.split_by(unit).first;
  int64_t shared = std::gcd(factor, multiples.constant());
  for (const Term& term : multiples.terms()) shared = std::gcd(shared, term.coefficient);
  factor /= shared;
  if (factor == 1) return std::nullopt;
  const Linear radix = unit * shared;
  const auto [high, low] = value.split_by(radix);
  const bool is_digit = !high.is_zero() && analyzer.can_prove_nonnegative(low) &&
                        analyzer.can_prove_nonnegative(radix - 1 - low);
  return is_digit ? std::optional(OpenDigits{factor, radix, high, low}) : std::nullopt;
}

}  // namespace

/// The atom, or its value if its range leaves it only one.
Linear Analyzer::pinned(const Expr& atom) {
  if (is_const(atom)) return atom->value().bits;
  const Range known = atom_range(atom);
  return known.is_point() ? Linear(known.min) : Linear(Term{atom, 1});
}

std::optional<int64_t> Analyzer::fixed_quotient(const Linear& a, const Linear& b) {
  const Range known = range(a);
  if (b.is_constant() && known.is_finite() &&
      floor_div(known.min, b.constant()) == floor_div(known.max, b.constant())) {
    return floor_div(known.min, b.constant());
  }
  const bool worth_a_search = !b.is_constant() || !facts_.empty();
  if (worth_a_search && can_prove_nonnegative(a) && can_prove_nonnegative(b - 1 - a)) return 0;
  return std::nullopt;
}

/// Looks for the largest radix that divides `multiple` and separates some terms from the others.
std::optional<Analyzer::Digits> Analyzer::split_digits(const Linear& value, int64_t multiple) {
  std::vector<int64_t> magnitudes =
      map(value.terms(), [](const Term& term) { return std::gcd(term.coefficient, 0); });
  std::ranges::sort(magnitudes, std::greater());
  int64_t radix = multiple;
  int64_t tried = 0;
  for (const int64_t magnitude : magnitudes) {
    radix = std::gcd(radix, magnitude);
    if (radix == 1) break;
    if (std::exchange(tried, radix) == radix) continue;
    const auto [high, low] = value.split_by(radix);
    if (const auto carry = fixed_quotient(low, radix)) {
      return Digits{high + *carry, radix, low - Linear(*carry) * radix};
    }
  }
  return std::nullopt;
}

Linear Analyzer::divide(const Linear& a, const Linear& b) {
  if (range(b).min < 1) return pinned(make_atom(Op::FloorDiv, a, b));
  const auto [whole, rest] = a.split_by(b);
  if (const auto quotient = fixed_quotient(rest, b)) return whole + *quotient;
  if (!b.is_constant()) {
    const auto parts = split_open_digit(*this, rest, b);
    return whole + (parts ? divide(parts->high, parts->factor) : pinned(make_atom(Op::FloorDiv, rest, b)));
  }

  const int64_t divisor = b.constant();
  if (const auto digits = split_digits(rest, divisor)) {
    return whole + divide(digits->high, divisor / digits->radix);
  }
  if (rest.terms().size() == 1 && rest.terms()[0].coefficient == 1) {
    const Expr& atom = rest.terms()[0].atom;
    if (const int64_t inner = divisor_of(atom, Op::FloorDiv);
        inner > 0 && inner < Range::kInfinite / divisor) {
      return whole + divide(Linear::of(atom->operands[0]) + rest.constant() * inner, inner * divisor);
    }
    if (const int64_t inner = divisor_of(atom, Op::FloorMod);
        inner > 0 && inner % divisor == 0 && rest.constant() == 0) {
      return whole + modulo(divide(Linear::of(atom->operands[0]), divisor), inner / divisor);
    }
  }
  return whole + pinned(make_atom(Op::FloorDiv, rest, b));
}

Linear Analyzer::modulo(const Linear& a, const Linear& b) {
  if (range(b).min < 1) return pinned(make_atom(Op::FloorMod, a, b));
  const Linear rest = a.split_by(b).second;
  if (const auto quotient = fixed_quotient(rest, b)) return rest - b * *quotient;
  if (!b.is_constant()) {
    const auto parts = split_open_digit(*this, rest, b);
    return parts ? modulo(parts->high, parts->factor) * parts->radix + parts->low
                 : pinned(make_atom(Op::FloorMod, rest, b));
  }

  const int64_t divisor = b.constant();
  if (const auto digits = split_digits(rest, divisor)) {
    return modulo(digits->high, divisor / digits->radix) * digits->radix + digits->low;
  }
  for (const Term& term : rest.terms()) {
    if (const int64_t inner = divisor_of(term.atom, Op::FloorMod); inner > 0 && inner % divisor == 0) {
      return modulo(rest - term + Linear::of(term.atom->operands[0]) * term.coefficient, divisor);
    }
  }
  return pinned(make_atom(Op::FloorMod, rest, b));
}

Linear Analyzer::recombine(Linear sum) {
  // Joining uses up a remainder, which takes several nodes. But it may bring others to the surface, so the
  // steps are counted.
  int64_t steps = 0;
  for (const Term& term : sum.terms()) steps += term.atom->size;
  for (; steps > 0 && sum.terms().size() > 1; --steps) {
    std::optional<Linear> joined = join_two_digits(sum);
    if (!joined) break;
    sum = *std::move(joined);
  }
  return sum;
}

/// x / c * c + x % c is x, and likewise for any two adjacent digits of x.
std::optional<Linear> Analyzer::join_two_digits(const Linear& sum) {
  const std::vector<Expr> candidates = remainders(sum);
  for (const Expr& low : candidates) {
    const Linear x = Linear::of(low->operands[0]);
    const Linear radix = Linear::of(low->operands[1]);
    const Linear weight = sum.split_by(Term{low, 1}).first;
    // A product that was too large to expand hides its factors.
    if (weight.is_zero()) continue;
    const Linear without_low = sum - weight * Term{low, 1};
    const Linear quotient = divide(x, radix);
    if (!quotient.is_constant() && has_all_terms(without_low, weight * radix * quotient)) {
      return without_low - weight * radix * quotient + weight * x;
    }
    // The quotient may be that of another number with the same last digit, such as x % (c * d).
    for (const Term& term : without_low.terms()) {
      if (divisor_of(term.atom, Op::FloorDiv) == 0 || !equal(term.atom->operands[1], low->operands[1]))
        continue;
      const Linear above = weight * radix * Term{term.atom, 1};
      if (!is_index(term.atom) || !has_all_terms(without_low, above)) continue;
      const Linear other = Linear::of(term.atom->operands[0]);
      if (modulo(other - x, radix).is_zero()) return without_low - above + weight * other;
    }
    for (const Expr& high : candidates) {
      const Linear above = weight * radix * Term{high, 1};
      if (identical(high, low) || !has_all_terms(without_low, above)) continue;
      const Linear span = Linear::of(high->operands[1]);
      if (range(radix).min > 0 && range(span).min > 0 && (modulo(quotient, span) - Term{high, 1}).is_zero()) {
        Linear joined = without_low - above + weight * modulo(x, radix * span);
        if (remainders(joined).size() < candidates.size()) return joined;
      }
    }
  }
  return std::nullopt;
}

}  // namespace kiln
