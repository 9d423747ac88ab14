#pragma once

#include <memory>
#include <string_view>

#include "ir/stmt.h"

namespace kiln {

/// Checks both functions and adds the intrinsic, in place of any other of that name.
void add_intrinsic(const std::string& name, const Function& description, const Function& implementation);

/// An error if there is none.
std::shared_ptr<const Intrinsic> find_intrinsic(std::string_view name);

/// The intrinsic's description, or its implementation, acting on the tiles of this call.
Stmt described(const Expr& call);
Stmt implemented(const Expr& call);

}  // namespace kiln
