#pragma once

#include <map>

#include "support/function_ref.h"
#include "targets/gpu/c/operations.h"
#include "targets/gpu/c/symbols.h"

namespace kiln::gpu {

/// Statements in C, each without its indentation.
using Lines = std::vector<std::string>;

/// `head {`, the body indented, and `}`.
void append_braced(Lines& lines, const std::string& head, const Lines& body);

/// Prints the expressions of one statement. A vector is printed whole where C has the operation, and
/// otherwise lane by lane; what several lanes or operations share goes into a line before the statement.
class ValuePrinter {
 public:
  ValuePrinter(const Stmt& stmt, Symbols& symbols, Dialect& dialect, Lines& lines);

  /// A scalar, or a vector that has a type in C.
  Text whole(const Expr& expr);
  Text lane(const Expr& expr, int lane);
  /// The same, as a name.
  Text named(const Expr& expr);

  /// The elements at a scalar or dense index, if one access can reach them.
  std::optional<Place> place(const Buffer& buffer, const Expr& index);
  Place place(const Buffer& buffer, const Expr& index, int lane);
  /// Of a local buffer: the vector at a dense index if there is one, or one element.
  std::optional<std::string> local_vector(const Buffer& buffer, const Expr& index);
  std::string local_element(const Buffer& buffer, const Expr& index, int lane);

  /// The lines that `print` adds, for a branch that only the lane at hand may take.
  Lines in_branch(bool is_of_one_lane, FunctionRef<void()> print);

 private:
  static constexpr int kWhole = -1;

  Text print(const Expr& expr, int lane);
  Text print_whole(const Expr& expr);
  Text print_lane(const Expr& expr, int lane);
  Text by_lanes(const Expr& expr);
  Text choice(const Expr& expr, int lane);
  Text load_lane(const Expr& load, int lane);
  Text texel(const Expr& load, int lane);
  Text name(Type type, const Text& value);
  /// Whether its lanes are best taken from the whole.
  bool is_fetched_whole(const Expr& expr);
  bool can_place(const Buffer& buffer, const Expr& index) const;

  Symbols& symbols_;
  Dialect& dialect_;
  Lines& lines_;
  ExprMap<int> uses_;
  /// What has been printed in this branch or around it, by lane; and the names of texts.
  ExprMap<std::map<int, Text>> printed_;
  std::map<std::string, Text> names_;
  /// Set inside a branch that guards a single lane. No whole vector is loaded there, since the other lanes'
  /// elements may lie outside their buffers.
  bool is_of_one_lane_ = false;
};

}  // namespace kiln::gpu
