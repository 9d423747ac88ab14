#pragma once

#include <string>

#include "ir/stmt.h"

namespace kiln {

/// IR text, which parses back to the same IR. Distinct things that share a name get distinct names.
std::string to_string(const Function& function);
std::string to_string(const Stmt& stmt);
std::string to_string(Type type);

/// "[1, 3, n]"
std::string to_string(const std::vector<Expr>& exprs);

/// The first line of a statement's text, for messages.
std::string summary(const Stmt& stmt);

/// The text with every name replaced by a number: equal exactly for functions of one structure.
std::string structural_key(const Function& function);

/// A name as IR text writes it: bare if it is an identifier, and otherwise between backticks.
std::string quote_name(std::string_view name);

}  // namespace kiln
