#pragma once

#include <span>
#include <string>
#include <vector>

#include "kiln/compile.h"

namespace kiln {

/// Schedules a whole program. Every block is offered to the user's rules, and what they leave to the
/// target's, the last of which takes anything. Returns the names of the rules that took a block.
std::vector<std::string> apply_rules(Schedule& s, std::span<const Rule> user_rules,
                                     std::span<const Rule> target_rules, const TargetInfo& target);

/// Applies the rule if it takes the block, and otherwise leaves the schedule as it was.
bool offer(const Rule& rule, Schedule& s, BlockRef block, const TargetInfo& target);

}  // namespace kiln
