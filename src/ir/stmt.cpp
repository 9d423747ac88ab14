#include "ir/stmt.h"

#include <array>
#include <ranges>

#include "support/containers.h"

namespace kiln {

std::vector<Buffer> Function::parameters() const { return concatenated(inputs, outputs); }

Stmt sequence(const std::vector<Stmt>& statements) {
  std::vector<Stmt> flat;
  for (const Stmt& stmt : statements) append(flat, statements_of(stmt));
  if (flat.size() > 1) return Sequence{std::move(flat)};
  return flat.empty() ? Stmt() : flat[0];
}

std::vector<Stmt> statements_of(const Stmt& stmt) {
  if (const auto* parts = stmt.as<Sequence>()) return parts->statements;
  return stmt.empty() ? std::vector<Stmt>() : std::vector{stmt};
}

Stmt guarded(const Expr& condition, const Stmt& body) {
  if (is_false(condition) || body.empty()) return {};
  return is_true(condition) ? body : If{condition, body};
}

Stmt loop_nest(const std::vector<Axis>& axes, Stmt body) {
  for (size_t i = axes.size(); i-- > 0;) body = For{axes[i].var, 0, axes[i].extent, body};
  return body;
}

Stmt with_body(const For& loop, Stmt body) {
  For copy = loop;
  copy.body = std::move(body);
  return copy;
}

std::string_view to_string(LoopKind kind) {
  constexpr std::array<std::string_view, 5> kNames = {"serial", "parallel", "vector", "unrolled", "bound"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace kiln
