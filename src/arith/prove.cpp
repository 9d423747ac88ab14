// Proofs that a sum is not negative: a bounded search that cancels one factor at a time against a fact.
#include <array>

#include "arith/analyzer.h"
#include "arith/samples.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int kMaxDepth = 6;
constexpr int kMaxSteps = 48;
/// Keeps the products of the search far from overflow.
constexpr int64_t kMaxCoefficient = int64_t{1} << 30;

bool is_modest(const Linear& value) {
  const auto modest = [](int64_t number) { return -kMaxCoefficient < number && number < kMaxCoefficient; };
  return modest(value.constant()) && std::ranges::all_of(value.terms(), modest, &Term::coefficient);
}

/// A step on a long formula counts as several, so that no proof takes long.
int effort_for(const Linear& value) {
  constexpr int kNodesPerStep = 64;
  int64_t nodes = 0;
  for (const Term& term : value.terms()) nodes += term.atom->size;
  return static_cast<int>(std::min<int64_t>(1 + nodes / kNodesPerStep, kMaxSteps + 1));
}

/// With no facts, the search gives up on a sum of plain variables at once.
bool is_worth_sampling(const Linear& value, const std::vector<Linear>& facts) {
  return !facts.empty() ||
         std::ranges::any_of(value.terms(), [](const Term& term) { return term.atom->op != Op::Var; });
}

/// Inner loops are made later, and their bounds mention outer ones: so the newest goes first.
int64_t newest_variable(const Expr& factor) {
  int64_t newest = 0;
  walk(factor, [&](const Expr& node) {
    if (node->op == Op::Var && !is_dim(node)) newest = std::max(newest, node->variable().id);
  });
  return newest;
}

bool has_factor(const Linear& value, const Expr& factor) {
  return std::ranges::any_of(value.terms(), [&](const Term& term) {
    return equal(term.atom, factor) ||
           (term.atom->op == Op::Mul && !Linear(term).split_by(Term{factor, 1}).first.is_zero());
  });
}

}  // namespace

Samples& Analyzer::samples() {
  std::shared_ptr<Samples>& drawn = contexts_[context_].samples;
  if (drawn == nullptr) {
    ExprMap<Range> ranges;
    for (const auto& [atom, earlier] : narrowed_) ranges.emplace(atom, ranges_.at(atom));
    drawn = std::make_shared<Samples>(facts_, std::move(ranges));
  }
  return *drawn;
}

std::vector<Linear> Analyzer::facts_about(const Expr& factor, bool in_product) {
  std::vector<Linear> facts = filter(facts_, [&](const Linear& fact) { return has_factor(fact, factor); });
  std::ranges::reverse(facts);
  const Linear self = Term{factor, 1};
  if (has(factor->op, OpFlag::Bounded)) {
    const Linear a = Linear::of(factor->operands[0]);
    const Linear b = Linear::of(factor->operands[1]);
    if (factor->op == Op::Min) append(facts, std::array{a - self, b - self, a + b - self * 2});
    if (factor->op == Op::Max) append(facts, std::array{self - a, self - b, self * 2 - a - b});
    if (factor->op == Op::FloorDiv && range(b).min > 0) {
      append(facts, std::array{a - b * self, b * self + b - 1 - a});
    }
    if (factor->op == Op::FloorMod && !b.is_constant() && range(b).min > 0) facts.push_back(b - 1 - self);
  }
  if (in_product) {
    const Range known = range(self);
    if (known.has_min()) facts.push_back(self - known.min);
    if (known.has_max()) facts.push_back(known.max - self);
  }
  return facts;
}

/// One step of Fourier-Motzkin elimination: subtracts a multiple of a fact so that `factor` cancels, and
/// goes on to prove what is left.
bool Analyzer::eliminate(const Linear& value, const Expr& factor, int depth, int& budget) {
  const auto [slope, rest] = value.split_by(Term{factor, 1});
  const Range slopes = range(slope);
  if (slopes.min < 0 && slopes.max > 0) return false;
  const int64_t sign = slopes.min >= 0 ? 1 : -1;

  if (factor->op == (sign > 0 ? Op::Min : Op::Max)) {
    return std::ranges::all_of(factor->operands, [&, slope = slope, rest = rest](const Expr& side) {
      return search_nonnegative(slope * Linear::of(side) + rest, depth - 1, budget);
    });
  }
  for (const Linear& fact : facts_about(factor, !slope.is_constant())) {
    const Linear scale = fact.split_by(Term{factor, 1}).first * sign;
    if (!is_modest(fact) || range(scale).min < 1) continue;
    // In integers, value >= 0 exactly when scale * value + scale - 1 >= 0.
    if (search_nonnegative(scale * value + scale - 1 - slope * sign * fact, depth - 1, budget)) return true;
  }
  return false;
}

bool Analyzer::search_nonnegative(const Linear& value, int depth, int& budget) {
  const Range known = range(value);
  if (known.min >= 0) return true;
  if (known.max < 0 || depth == 0 || !is_modest(value)) return false;
  if ((is_worth_sampling(value, facts_) && samples().is_ever_negative(value)) ||
      (budget -= effort_for(value)) < 0)
    return false;

  std::vector<std::pair<int64_t, Expr>> factors;
  for (const Term& term : value.terms()) {
    if (term.atom->reads_memory) return false;
    for (const Expr& factor : factors_of(term.atom)) {
      const bool is_new =
          std::ranges::none_of(factors, [&](const auto& other) { return equal(other.second, factor); });
      // The range has already said all there is about a lone variable that no fact mentions.
      const bool is_plain = term.atom->op == Op::Var && facts_.empty();
      if (is_new && !is_plain) factors.emplace_back(newest_variable(factor), factor);
    }
  }
  std::ranges::sort(factors, std::greater(), [](const auto& entry) { return entry.first; });
  return std::ranges::any_of(factors, [&](const auto& entry) {
    return budget >= 0 && eliminate(value, entry.second, depth, budget);
  });
}

bool Analyzer::can_prove_nonnegative(const Linear& value) {
  if (const Range known = range(value); known.min >= 0 || known.max < 0) return known.min >= 0;
  if (is_worth_sampling(value, facts_) && samples().is_ever_negative(value)) return false;
  const auto [entry, is_new] = contexts_[context_].nonnegative.try_emplace(value.expr());
  int budget = kMaxSteps;
  if (is_new) entry->second = search_nonnegative(value, kMaxDepth, budget);
  return entry->second;
}

Proof Analyzer::prove(const Expr& condition) {
  const Expr result = simplify(condition);
  if (!is_const(result)) return Proof::Unknown;
  return is_true(result) ? Proof::Yes : Proof::No;
}

}  // namespace kiln
