#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "ir/buffer.h"
#include "ir/opcode.h"
#include "ir/scalar.h"
#include "kiln/expr.h"

namespace kiln {

struct Intrinsic;
struct Reducer;

struct Type {
  DType element = DType::I64;
  int lanes = 1;

  bool operator==(const Type&) const = default;
};

inline constexpr Type kIndex{DType::I64};
inline constexpr Type kBool{DType::Bool};

struct Constant {
  Scalar value;
  /// A literal adapts to the operand beside it, and `exact` keeps the digits that float32 would lose.
  bool is_literal = false;
  double exact = 0;
};

struct Variable {
  int64_t id = 0;
  std::string name;
  /// A symbolic dimension is in scope everywhere, and knows its own range.
  bool is_dim = false;
  int64_t min = 0;
  int64_t max = 0;
  /// The size at which a dimension's costs are estimated, if anything suggests one.
  std::optional<int64_t> typical;
  /// Set for the result of `reduce_axis`.
  Expr extent;
};

/// One result of a reduction inside a tensor expression. The operands are the tuple that is reduced.
struct ReductionResult {
  /// Shared by the results of one reduction.
  int64_t id = 0;
  std::shared_ptr<const Reducer> reducer;
  std::vector<Expr> axes;
  size_t position = 0;
};

struct PrefetchHint {
  Buffer buffer;
  int cache_level = 1;
};

using Payload = std::variant<std::monostate, Constant, Variable, Buffer, PrefetchHint, ReductionResult,
                             std::shared_ptr<const Intrinsic>>;

struct ExprNode {
  Op op;
  Type type;
  std::vector<Expr> operands;
  Payload payload;

  // Derived from the above when the node is made.
  uint64_t hash = 0;
  /// One bit for each variable below, by identity modulo 64: lets a search skip most subtrees.
  uint64_t variable_bits = 0;
  /// Nodes in the expression written out as a tree; saturates.
  int32_t size = 1;
  /// Nodes on the longest way down, which bounds every recursion over it.
  int16_t depth = 1;
  bool reads_memory = false;

  Scalar value() const { return std::get<Constant>(payload).value; }
  const Variable& variable() const { return std::get<Variable>(payload); }
  /// Of a Load or a Prefetch.
  const Buffer& buffer() const;
  const Intrinsic& intrinsic() const { return *std::get<std::shared_ptr<const Intrinsic>>(payload); }
};

/// A variable and the extent that it runs over, from zero.
struct Axis {
  Expr var;
  Expr extent;
};

// Constructors check types, and fold constants and identities that are exact.

/// A node as given, with no check and no folding.
Expr make_node(Op op, Type type, std::vector<Expr> operands, Payload payload = {});

/// Any opcode whose operands have one type, and Select and IfThenElse.
Expr make(Op op, std::vector<Expr> operands);

/// A literal as `dtype`, where that loses nothing but a float's last digits. Anything else, unchanged.
Expr adapted(const Expr& expr, DType dtype);

Expr make_const(DType dtype, Scalar value);
Expr make_var(std::string name, Type type = kIndex);
Expr renamed(const Expr& var, std::string name);
inline Expr is_nan(const Expr& x) { return make(Op::Ne, {x, x}); }
Expr bitcast(DType dtype, const Expr& value);

/// `a * b + c`, rounded once or twice as the target finds faster.
Expr fma(const Expr& a, const Expr& b, const Expr& c);

/// A load has as many lanes as its widest index.
Expr load(const Buffer& buffer, Indices indices);
Expr ramp(const Expr& base, const Expr& stride, int lanes);
Expr broadcast(const Expr& value, int lanes);

/// Adds to each lane of `sums` the products of all of `left` with as many neighbouring lanes of `right`. The
/// factors are first widened to the type of the sums, which is int32 or float32.
Expr dot(const Expr& left, const Expr& right, const Expr& sums);

/// A hint with no effect: the indices may lie outside the buffer.
Expr prefetch(const Buffer& buffer, Indices indices, int cache_level);
Expr barrier();
/// Waits for a thread's asynchronous copies, except those that it began since its `lag` previous waits.
Expr await_copies(int64_t lag);
/// What `value` is in another thread of the warp.
Expr shuffle(const Expr& value, const Expr& lane);
/// A warp's product of 16 rows and 8 columns, 32 bytes deep, added to `sums`. The operands are this thread's
/// fragments: 16 bytes of `a`, 8 bytes of `b`, and four sums.
Expr mma(const Expr& a, const Expr& b, const Expr& sums);

/// Each of `origins` is a Load that names the first element of one parameter's tile.
Expr call(std::shared_ptr<const Intrinsic> intrinsic, std::vector<Expr> origins);

/// A node like `expr` with other operands.
Expr with_operands(const Expr& expr, std::vector<Expr> operands);

/// Structural equality, and a total order that agrees with it.
bool equal(const Expr& a, const Expr& b);
bool equal(const std::vector<Expr>& a, const std::vector<Expr>& b);
int compare(const Expr& a, const Expr& b);

/// The same node, which is how a rewrite tells that nothing changed.
inline bool identical(const Expr& a, const Expr& b) { return a.operator->() == b.operator->(); }

inline bool is_const(const Expr& expr) { return expr->op == Op::Const; }
inline bool is_int(const Expr& expr, int64_t value) { return expr.as_int() == value; }
inline bool is_true(const Expr& expr) { return is_int(expr, 1); }
inline bool is_false(const Expr& expr) { return is_int(expr, 0); }
inline bool is_dim(const Expr& expr) { return expr->op == Op::Var && expr->variable().is_dim; }
inline const std::string& name_of(const Expr& var) { return var->variable().name; }

/// The parts of `a & b & ...`; none for `true`.
std::vector<Expr> conjuncts(const Expr& condition);
Expr all_of(const std::vector<Expr>& conditions);

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};
struct ExprEqual {
  bool operator()(const Expr& a, const Expr& b) const { return equal(a, b); }
};

/// For look-up only: its order is not reproducible.
template <typename Value>
using ExprMap = std::unordered_map<Expr, Value, ExprHash, ExprEqual>;

}  // namespace kiln
