#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "ir/lexer.h"

namespace kiln {

/// Reads expressions, and keeps the names that they may use.
class ExprParser {
 public:
  explicit ExprParser(Lexer& lexer) : lexer_(lexer) {}

  Expr expr(int least_precedence = 1);
  /// Up to and including `closer`.
  std::vector<Expr> exprs(std::string_view closer);
  /// The name of a buffer in scope.
  Buffer buffer();
  Type type();
  /// Such as `threadIdx.x`.
  ThreadAxis thread_axis();

  void define(const Expr& var) { scope_.emplace_back(name_of(var), var); }
  void define(const Buffer& buffer) { scope_.emplace_back(buffer.name(), buffer); }

  /// Runs `read`, and then forgets the names that it defined.
  template <typename Read>
  auto scoped(const Read& read) {
    if (++depth_ > kMaxDepth) lexer_.error(lexer_.peek(), "the text is nested too deeply");
    const size_t mark = scope_.size();
    auto result = read();
    scope_.resize(mark);
    --depth_;
    return result;
  }

 private:
  using Named = std::variant<Expr, Buffer>;
  static constexpr int kMaxDepth = 1000;

  const Named& look_up(const Token& name) const;
  Expr primary();
  Expr number(bool negative);
  Expr application(const Token& callee);
  Expr intrinsic_call();
  int lanes();

  Lexer& lexer_;
  std::vector<std::pair<std::string, Named>> scope_;
  int depth_ = 0;
};

}  // namespace kiln
