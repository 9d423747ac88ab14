// The one method of Schedule that needs a target, and so cannot live with the others.
#include "support/containers.h"
#include "support/error.h"
#include "targets/apply_rules.h"
#include "targets/rule_tools.h"
#include "targets/target.h"

namespace kiln {

void Schedule::apply_rule(std::string_view name, BlockRef block, std::string_view target) {
  const std::unique_ptr<Target> machine = make_target(target);
  const std::span<const Rule> rules = machine->rules();
  const auto refuse = [&](std::string_view reason, std::string_view hint) {
    fail<ScheduleError>("cannot apply the rule '{}' to block '{}': {}\n  hint: {}", name,
                        describe(block).name, reason, hint);
  };
  const std::string choices = fmt::format("the rules are {}", fmt::join(map(rules, &Rule::name), ", "));
  const auto rule = std::ranges::find(rules, name, &Rule::name);
  if (rule == rules.end()) refuse("there is no such rule", choices);
  if (!is_untouched(*this, block)) {
    refuse("its loops have already been scheduled", "apply a rule to a block that no step has touched");
  }
  if (!offer(*rule, *this, block, machine->info())) {
    refuse("the block does not have the structure that the rule is for", choices);
  }
}

}  // namespace kiln
