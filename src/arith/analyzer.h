#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "arith/linear.h"
#include "arith/range.h"
#include "ir/traverse.h"

namespace kiln {

class Samples;

/// A caller that gets `Unknown` must keep its guard, or refuse its step.
enum class Proof : uint8_t { No, Yes, Unknown };

/// Index algebra at one place in a program: under the ranges of its loops and the guards around it.
///
/// It reasons about int64 scalars, whose arithmetic is taken not to overflow. Values read from memory
/// may overflow, so they, and the lets that name them, are only ever added and multiplied.
class Analyzer {
  struct Marks {
    size_t narrowed;
    size_t facts;
    size_t truths;
    size_t context;
  };

 public:
  /// Forgets, when it ends, all that was learned since it began.
  class Scope {
   public:
    explicit Scope(Analyzer& analyzer) : analyzer_(analyzer), marks_(analyzer.marks()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { analyzer_.forget(marks_); }

   private:
    Analyzer& analyzer_;
    Marks marks_;
  };

  Analyzer() = default;
  explicit Analyzer(const std::vector<Axis>& axes);

  /// `var` lies in [start, start + count).
  void bind(const Expr& var, const Expr& start, const Expr& count);
  void bind(const For& loop) { bind(loop.var, loop.start, loop.count); }
  void bind(const Let& let);
  /// Inside the block: its predicate holds, and its iterators are in range.
  void enter(const Block& block);
  void assume(const Expr& condition);

  /// Whether sums and differences of the expression's parts are free of overflow: it holds no data, and no
  /// constant near the ends of int64.
  bool is_tame(const Expr& expr) const;

  Expr simplify(const Expr& expr);
  std::vector<Expr> simplify(const std::vector<Expr>& exprs);
  Linear canonical(const Expr& index);

  Proof prove(const Expr& condition);
  bool can_prove(const Expr& condition) { return prove(condition) == Proof::Yes; }
  bool can_prove_nonnegative(const Linear& value);

  Range range(const Linear& value);
  Range range(const Expr& index) { return range(Linear::of(index)); }

  /// Floor division and its remainder, of canonical operands.
  Linear divide(const Linear& a, const Linear& b);
  Linear modulo(const Linear& a, const Linear& b);

 private:
  // analyzer.cpp: what is known.
  Marks marks() const { return {narrowed_.size(), facts_.size(), truths_.size(), context_}; }
  void forget(const Marks& marks);
  /// Moves on to the context that follows from learning `lesson`. That is only a key for the cache: a
  /// condition, or a node that holds the parts of a binding.
  void begin_learning(const Expr& lesson);
  void drop_operation_ranges();
  void add_fact(Linear fact);
  void narrow(const Expr& atom, Range range);
  void assume_nonnegative(Linear fact);
  Range atom_range(const Expr& atom);
  Range operation_range(const Expr& atom);
  Range termwise_range(const Linear& value);

  // prove.cpp
  Samples& samples();
  bool search_nonnegative(const Linear& value, int depth, int& budget);
  bool eliminate(const Linear& value, const Expr& factor, int depth, int& budget);
  std::vector<Linear> facts_about(const Expr& factor, bool in_product);

  // division.cpp
  std::optional<int64_t> fixed_quotient(const Linear& a, const Linear& b);
  struct Digits;
  std::optional<Digits> split_digits(const Linear& value, int64_t multiple);
  Linear recombine(Linear sum);
  std::optional<Linear> join_two_digits(const Linear& sum);
  Linear pinned(const Expr& atom);

  // simplify.cpp
  Expr simplify_afresh(const Expr& expr);
  Linear canonical_operation(const Expr& index);
  Linear extreme(Op op, const Linear& a, const Linear& b);
  Expr simplify_choice(const Expr& choice);
  Expr simplify_condition(const Expr& condition);
  Expr is_nonnegative(Linear value);
  Expr is_zero(const Linear& value);

  /// A state of knowledge. The same lessons in the same order lead to the same one, so work done under a
  /// guard is not repeated in the next statement that has that guard.
  struct Context {
    ExprMap<size_t> successors;
    ExprMap<Expr> simplified;
    ExprMap<bool> nonnegative;
    /// Drawn when a proof first needs them.
    std::shared_ptr<Samples> samples;
  };

  std::vector<Context> contexts_ = std::vector<Context>(1);
  size_t context_ = 0;
  ExprMap<Range> ranges_;
  /// The earlier ranges, for `forget`.
  std::vector<std::pair<Expr, Range>> narrowed_;
  /// Cached ranges of the atoms that are operations: first without the facts, and then with them. Any change
  /// in what is known drops both.
  std::array<ExprMap<Range>, 2> operation_ranges_;
  /// Sums of several terms that are not negative.
  std::vector<Linear> facts_;
  /// Other conditions that hold.
  std::vector<Expr> truths_;
  /// The variables that name data. They stay so in every scope.
  std::vector<Expr> data_;
};

/// `value = high * radix + low`, with `low` in [0, radix).
struct Analyzer::Digits {
  Linear high;
  int64_t radix;
  Linear low;
};

/// An int64 scalar that reads no memory.
inline bool is_index(const Expr& expr) { return expr->type == kIndex && !expr->reads_memory; }

/// The opposite condition, with the negation pushed down to the comparisons.
Expr negated(const Expr& condition);

/// For a comparison of indices with < or <=, the sum that is not negative exactly when it holds.
std::optional<Linear> slack_of(const Expr& condition);

/// Like `map_children`, with the analyzer told what holds in each child.
Stmt map_children(const Stmt& stmt, Analyzer& analyzer, StmtRewrite rewrite);

}  // namespace kiln
