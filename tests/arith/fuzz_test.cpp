// Each claim of the index algebra, checked at every point of a small space.
#include <gtest/gtest.h>

#include "arith/inverse.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"
#include "tests/arith/random_index.h"

namespace kiln::test {
namespace {

constexpr int64_t kCases = 2500;

/// `claim` says whether the algebra gave a useful answer, which it must in this share of the cases.
void fuzz_claim(double least_share, const std::function<bool(IndexSpace&, Random&)>& claim) {
  int64_t cases = 0;
  int64_t useful = 0;
  const bool is_full_run = for_each_seed(kCases, [&](Random& random) {
    IndexSpace space(random);
    ++cases;
    explained([&] { useful += claim(space, random) ? 1 : 0; }, [&] { return space.description(); });
  });
  fmt::print("a useful answer in {} of {} cases\n", useful, cases);
  EXPECT_TRUE(!is_full_run || static_cast<double>(useful) > least_share * static_cast<double>(cases));
}

void check_equal(IndexSpace& space, const Expr& original, const Expr& result) {
  space.for_each_point([&] {
    if (space.value_of(original) != space.value_of(result)) {
      fail("{} is not {}", to_string(original), to_string(result));
    }
  });
}

TEST(AlgebraFuzz, SimplifyKeepsEveryValue) {
  fuzz_claim(0.5, [](IndexSpace& space, Random& random) {
    const Expr original = random.percent(70) ? space.random_index(3) : space.random_condition(3);
    const Expr result = space.analyzer().simplify(original);
    check_equal(space, original, result);
    return result->size < original->size;
  });
}

/// Sizes as a window with open extents makes them: products of sums and quotients of several symbols.
Expr random_size(Random& random, const std::vector<Expr>& symbols, int depth) {
  if (depth == 0)
    return random.percent(80) ? random.pick(symbols) + random.between(-1, 1) : random.between(1, 4);
  const Expr a = random_size(random, symbols, depth - 1);
  const Expr b = random_size(random, symbols, static_cast<int>(random.below(depth)));
  switch (random.between(0, 6)) {
    case 0: return a + b;
    case 1:
    case 2: return a * b;
    case 3: return a / b;
    case 4: return a % b;
    default: {
      const Expr weight = random_size(random, symbols, std::min(depth - 1, 1));
      return a / b * b * weight + a % b * weight;
    }
  }
}

TEST(AlgebraFuzz, EndsOnProductsAndQuotientsOfSeveralSymbols) {
  const std::vector<Expr> symbols = {dim("h", 0, 5), dim("w", 1, 5), dim("k", 1, 5), dim("l", 0, 5)};
  for_each_seed(kCases / 5, [&](Random& random) {
    const Expr original = random_size(random, symbols, 4);
    const Expr result = Analyzer().simplify(original);
    for (int trial = 0; trial < 8; ++trial) {
      const auto values = map(symbols, [&](const Expr& symbol) {
        return int_constant(DType::I64, random.between(symbol->variable().min, symbol->variable().max));
      });
      const Substitution point = pair_up(symbols, values);
      if (substitute(original, point).as_int().value() != substitute(result, point).as_int().value()) {
        fail("{} is not {} at {}", to_string(original), to_string(result), to_string(values));
      }
    }
  });
}

TEST(AlgebraFuzz, ProofsAreSound) {
  fuzz_claim(0.3, [](IndexSpace& space, Random& random) {
    // A bound that is only just true, or only just false, is where a slip would show.
    const Expr index = space.random_index(2);
    int64_t least = 1000;
    space.for_each_point([&] { least = std::min(least, space.value_of(index)); });
    const Expr claim = random.pick({index >= least, index > least, index < least, index == least});
    const Proof proof = space.analyzer().prove(claim);
    if (proof != Proof::Unknown) check_equal(space, claim, proof == Proof::Yes);
    return proof != Proof::Unknown;
  });
}

TEST(AlgebraFuzz, NegationIsTheOpposite) {
  fuzz_claim(0.8, [](IndexSpace& space, Random&) {
    const Expr condition = space.random_condition(2);
    check_equal(space, ~condition, negated(condition));
    return negated(condition)->op != Op::Not;
  });
}

TEST(AlgebraFuzz, RangesEnclose) {
  fuzz_claim(0.6, [](IndexSpace& space, Random&) {
    const Expr index = space.random_index(3);
    const Range range = space.analyzer().range(index);
    check_equal(space, (index >= range.min) & (index <= range.max), true);
    return range.is_finite();
  });
}

/// The innermost one, two or three loops.
std::vector<Sweep> inner_loops(const IndexSpace& space, Random& random) {
  return {space.loops().begin() + random.between(0, 2), space.loops().end()};
}

void check_free_of(const Expr& expr, const std::vector<Expr>& vars) {
  if (uses_any(expr, vars)) fail("{} uses one of {}", to_string(expr), to_string(vars));
}

TEST(AlgebraFuzz, BoundsEnclose) {
  fuzz_claim(0.7, [](IndexSpace& space, Random& random) {
    const Expr index = space.random_index(2);
    const std::vector<Sweep> sweeps = inner_loops(space, random);
    Analyzer analyzer = space.analyzer();
    const auto bounds = bounds_of(index, sweeps, analyzer);
    if (!bounds) return false;
    const Expr min = bounds->min.expr();
    const Expr max = bounds->max.expr();
    for (const Expr& end : {min, max}) check_free_of(end, map(sweeps, &Sweep::var));
    check_equal(space, (min <= index) & (index <= max) & (max - min <= bounds->width), true);
    return true;
  });
}

TEST(AlgebraFuzz, WhatHoldsThroughoutHoldsAtEachPoint) {
  fuzz_claim(0.4, [](IndexSpace& space, Random& random) {
    const Expr condition = space.random_condition(2);
    const std::vector<Sweep> sweeps = inner_loops(space, random);
    Analyzer analyzer = space.analyzer();
    const Expr sufficient = holds_throughout(condition, sweeps, analyzer);
    check_free_of(sufficient, map(sweeps, &Sweep::var));
    check_equal(space, ~sufficient | condition, true);
    return !is_false(sufficient);
  });
}

/// What splits, fuses, skews and flips make of the loops, and now and then any index at all.
Indices random_map(IndexSpace& space, Random& random) {
  Indices indices = map(space.loops(), &Sweep::var);
  for (int64_t changes = random.between(1, 4); changes > 0; --changes) {
    indices = random.shuffled(indices);
    const Expr last = indices.back();
    const Expr factor = random.pick<Expr>({2, 3, 4, 8, -4, space.loops()[random.below(3)].count});
    if (random.percent(40)) {
      indices.back() = last / factor;
      indices.push_back(last % factor);
    } else if (indices.size() > 1 && random.percent(50)) {
      indices.pop_back();
      indices[0] = indices[0] * factor + last;
    } else {
      indices.back() = random.pick({last * factor + 1, 5 - last, last + indices[0], space.random_index(1)});
    }
  }
  return indices;
}

TEST(AlgebraFuzz, SolveInverts) {
  fuzz_claim(0.3, [](IndexSpace& space, Random& random) {
    const Indices mapped = random_map(space, random);
    const std::vector<Expr> unknowns = map(inner_loops(space, random), &Sweep::var);
    const Indices values = map(mapped, [](const Expr&) { return make_var("value"); });
    Analyzer analyzer = space.analyzer();
    const Substitution solution = solve(mapped, values, unknowns, analyzer);
    for (const auto& [var, value] : solution) {
      check_free_of(value, unknowns);
      check_equal(space, var, substitute(value, pair_up(values, mapped)));
    }
    return solution.size() == unknowns.size();
  });
}

}  // namespace
}  // namespace kiln::test
