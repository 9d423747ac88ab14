// Automatic scheduling. A rule is a function that recognises blocks of some structure and applies schedule
// primitives to them. Each block is offered to the rules in turn until one takes it.
#include "targets/apply_rules.h"

#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "targets/rule_tools.h"

namespace kiln {
namespace {

/// Contractions and windows come first, since they take their epilogues along. Then the last block
/// does, since it takes its producers.
std::optional<BlockRef> next_block(const Schedule& s, const std::vector<BlockRef>& offered) {
  const auto waiting = filter(
      s.get_blocks(), [&](BlockRef block) { return !contains(offered, block) && is_untouched(s, block); });
  for (const BlockRef block : waiting) {
    const Pattern pattern = s.describe(block).pattern;
    if (pattern == Pattern::Contraction || pattern == Pattern::Window) return block;
  }
  return waiting.empty() ? std::nullopt : std::optional(waiting.back());
}

}  // namespace

bool offer(const Rule& rule, Schedule& s, BlockRef block, const TargetInfo& target) {
  Schedule trial = s;
  try {
    if (rule.apply(trial, block, target)) {
      s = trial;
      return true;
    }
  } catch (const Error&) {
    rethrow_with_context(fmt::format("rule '{}'", rule.name));
  }
  keep_notes(s, trial);
  // With another answer the rule might have taken the block, so its questions stay in the search space.
  const Chooser& chooser = trial.state().chooser();
  if (chooser.questions().size() > s.state().chooser().questions().size()) set_chooser(s, chooser);
  return false;
}

std::vector<std::string> apply_rules(Schedule& s, std::span<const Rule> user_rules,
                                     std::span<const Rule> target_rules, const TargetInfo& target) {
  inline_cheap_maps(s);
  std::vector<std::string> used;
  std::vector<BlockRef> taken;
  for (const std::span<const Rule> rules : {user_rules, target_rules}) {
    if (rules.empty()) continue;
    // A user's rule sees only the blocks that were there, or one that adds a cache would never finish.
    const std::vector<BlockRef> original = s.get_blocks();
    std::vector<BlockRef> offered = taken;
    while (const auto block = next_block(s, offered)) {
      offered.push_back(*block);
      if (rules.data() == user_rules.data() && !contains(original, *block)) continue;
      const auto rule = std::ranges::find_if(
          rules, [&](const Rule& candidate) { return offer(candidate, s, *block, target); });
      if (rule == rules.end()) continue;
      taken.push_back(*block);
      append_unique(used, rule->name);
    }
  }
  return used;
}

}  // namespace kiln
