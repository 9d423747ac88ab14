#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "ir/reducer.h"

namespace kiln {

struct StmtNode;

/// An immutable statement. The default one does nothing.
class Stmt {
 public:
  Stmt() = default;
  template <typename Kind>
    requires Kind::kIsStatement
  Stmt(Kind statement);

  bool empty() const { return node_ == nullptr; }
  bool identical(const Stmt& other) const { return node_ == other.node_; }

  /// The statement if it is a `Kind`, or else null.
  template <typename Kind>
  const Kind* as() const;

  /// Calls the visitor with the statement, which must not be empty.
  template <typename Visitor>
  decltype(auto) visit(Visitor&& visitor) const;

 private:
  std::shared_ptr<const StmtNode> node_;
};

/// Names a value for the rest of the enclosing sequence. Without a value, it only declares the name.
struct Let {
  static constexpr bool kIsStatement = true;
  Expr var;
  Expr value;
};

/// With a `mask`, only the lanes where it holds are evaluated and written.
struct Store {
  static constexpr bool kIsStatement = true;
  Buffer buffer;
  Indices indices;
  Expr value;
  Expr mask;
};

/// One step of a reduction: `buffers[indices] = reducer(buffers[indices], values)`. Unlike stores,
/// steps may run in any order. So `reorder` and `rfactor` never have to guess from a store whether an
/// update is associative.
struct Reduce {
  static constexpr bool kIsStatement = true;
  ReducerPtr reducer;
  std::vector<Buffer> buffers;
  Indices indices;
  std::vector<Expr> values;
};

/// Makes a buffer live for the rest of the enclosing sequence, or until its Free. Where the optional
/// `condition` is false, the buffer must not be used.
struct Alloc {
  static constexpr bool kIsStatement = true;
  Buffer buffer;
  Expr condition;
};

struct Free {
  static constexpr bool kIsStatement = true;
  Buffer buffer;
};

struct If {
  static constexpr bool kIsStatement = true;
  Expr condition;
  Stmt then;
  Stmt otherwise;
};

enum class LoopKind : uint8_t { Serial, Parallel, Vector, Unrolled, Bound };

/// Runs `var` over [start, start + count). The variable is also the loop's identity.
struct For {
  static constexpr bool kIsStatement = true;
  Expr var;
  Expr start;
  Expr count;
  Stmt body;
  LoopKind kind = LoopKind::Serial;
  /// Set exactly when the loop is Bound.
  std::optional<ThreadAxis> axis;
  /// Iterations in which a guard fails get code of their own, so that the others have no guard.
  bool peel = false;

  int64_t id() const { return var->variable().id; }
};

struct Iterator {
  Expr var;
  Expr extent;
  bool is_reduction = false;
};

/// One computation, whose iterators are bound to the loops around it. It runs where `predicate` holds.
/// `init` runs once for each spatial point, before its reduction steps, even if there are none.
struct Block {
  static constexpr bool kIsStatement = true;
  int64_t id = 0;
  std::string name;
  std::vector<Iterator> iterators;
  std::vector<Expr> bindings;
  Expr predicate = true;
  Stmt init;
  Stmt body;
};

/// Runs an expression for its effect: a call, a prefetch, a barrier, or a wait for copies.
struct Evaluate {
  static constexpr bool kIsStatement = true;
  Expr value;
};

/// Made by `sequence`: flat, and of two statements or more.
struct Sequence {
  static constexpr bool kIsStatement = true;
  std::vector<Stmt> statements;
};

struct StmtNode {
  std::variant<Let, Store, Reduce, Alloc, Free, If, For, Block, Evaluate, Sequence> kind;
};

template <typename Kind>
  requires Kind::kIsStatement
Stmt::Stmt(Kind statement) : node_(std::make_shared<const StmtNode>(StmtNode{std::move(statement)})) {}

template <typename Kind>
const Kind* Stmt::as() const {
  return node_ ? std::get_if<Kind>(&node_->kind) : nullptr;
}

template <typename Visitor>
decltype(auto) Stmt::visit(Visitor&& visitor) const {
  return std::visit(std::forward<Visitor>(visitor), node_->kind);
}

/// A kernel. Outputs are written whole, and overlap nothing else.
struct Function {
  std::string name;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  Stmt body;

  std::vector<Buffer> parameters() const;
  Function with_body(Stmt new_body) const { return {name, inputs, outputs, std::move(new_body)}; }
};

/// An operation on tiles that `tensorize` can put in place of a loop nest. A tile is a window on the
/// last dimensions of a buffer.
struct Intrinsic {
  std::string name;
  /// What it does: a loop nest around one block.
  Function description;
  /// How it is done, over the same parameters.
  Stmt implementation;
};

/// Joins statements, flattening sequences and dropping empty ones.
Stmt sequence(const std::vector<Stmt>& statements);

/// The parts of a sequence; any other statement is its own only part.
std::vector<Stmt> statements_of(const Stmt& stmt);

/// `if (condition) body`, or less where the condition is constant or the body empty.
Stmt guarded(const Expr& condition, const Stmt& body);

/// Serial loops from zero around `body`, outermost first.
Stmt loop_nest(const std::vector<Axis>& axes, Stmt body);

Stmt with_body(const For& loop, Stmt body);

/// "parallel", "vector" and so on.
std::string_view to_string(LoopKind kind);

constexpr bool is_block_axis(ThreadAxis axis) {
  return axis == ThreadAxis::BlockX || axis == ThreadAxis::BlockY || axis == ThreadAxis::BlockZ;
}
constexpr bool is_thread_axis(ThreadAxis axis) {
  return axis == ThreadAxis::ThreadX || axis == ThreadAxis::ThreadY || axis == ThreadAxis::ThreadZ;
}
constexpr bool is_virtual_axis(ThreadAxis axis) { return !is_block_axis(axis) && !is_thread_axis(axis); }

/// Whether the iterations may run at the same time.
constexpr bool is_concurrent(LoopKind kind) { return kind != LoopKind::Serial && kind != LoopKind::Unrolled; }

}  // namespace kiln
