// How a rule leaves a choice to tuning. It lists the options, best first, and gets the first unless a
// decision names another:
//
//   choose("rows", {6, 4, 8})    gives 6, or 4 under the decisions {"rows": 4}
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Answers that depart from the cost model's, by the name of the question.
using Decisions = std::map<std::string, int64_t, std::less<>>;

struct Question {
  std::string name;
  /// Best first, by the cost model of whoever asked.
  std::vector<int64_t> options;
  int64_t taken = 0;
};

/// Answers questions from the decisions that it was given, and otherwise with the first option. It remembers
/// them, so one run of the code that asks reveals the search space around its answers.
class Chooser {
 public:
  Chooser() = default;
  explicit Chooser(Decisions decisions) : decisions_(std::move(decisions)) {}

  /// A name that was asked before gets the same answer, if that is among the options.
  int64_t choose(std::string_view name, const std::vector<int64_t>& options);

  /// In the order in which they were first asked.
  const std::vector<Question>& questions() const { return questions_; }

  /// The decisions that were not asked for, or not offered.
  Decisions unused() const;

 private:
  Decisions decisions_;
  std::vector<Question> questions_;
};

}  // namespace kiln
