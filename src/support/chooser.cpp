#include "support/chooser.h"

#include "support/containers.h"
#include "support/error.h"

namespace kiln {

int64_t Chooser::choose(std::string_view name, const std::vector<int64_t>& options) {
  if (options.empty()) {
    fail<ScheduleError>("cannot choose '{}': there are no options\n  hint: list them, best first", name);
  }
  const auto if_offered = [&](int64_t answer) { return contains(options, answer) ? answer : options[0]; };
  const auto earlier = std::ranges::find(questions_, name, &Question::name);
  if (earlier != questions_.end()) return if_offered(earlier->taken);

  const auto decision = decisions_.find(name);
  Question& question = questions_.emplace_back(Question{std::string(name)});
  for (const int64_t option : options) append_unique(question.options, option);
  question.taken = decision == decisions_.end() ? options[0] : if_offered(decision->second);
  return question.taken;
}

Decisions Chooser::unused() const {
  Decisions left = decisions_;
  for (const Question& question : questions_) {
    const auto decision = left.find(question.name);
    if (decision != left.end() && decision->second == question.taken) left.erase(decision);
  }
  return left;
}

}  // namespace kiln
