#include "tuner/candidates.h"

#include "support/containers.h"
#include "tuner/verdict.h"

namespace kiln::tuner {
namespace {

/// A gain on less of the model than this could never be confirmed.
constexpr double kLeastShare = 0.002;
/// A match costs much the same however many candidates it has, so only those this far behind the most
/// deserving wait for a later one.
constexpr double kLeastPriority = 1.0 / 16;

/// The first untried way to change one of the subject's answers. Options come in the order of their cost
/// model: every question's second best, before any question's third.
std::optional<Decisions> next_neighbour(const Subject& subject, const std::set<Decisions>& tried) {
  size_t most_options = 0;
  for (const Question& question : subject.questions)
    most_options = std::max(most_options, question.options.size());
  for (size_t rank = 0; rank < most_options; ++rank) {
    for (const auto& [name, options, taken] : subject.questions) {
      if (rank >= options.size() || options[rank] == taken) continue;
      Decisions neighbour = subject.decisions();
      neighbour[name] = options[rank];
      if (rank == 0) neighbour.erase(name);
      if (!tried.contains(neighbour)) return neighbour;
    }
  }
  return std::nullopt;
}

struct Proposal {
  std::string subject;
  Decisions decisions;
  /// Trials go to subjects in proportion to their cost.
  double priority;
};

}  // namespace

double share_of(const Showing& showing, const std::string& subject) {
  const double total = median(showing.total_costs());
  return total > 0 ? median(showing.costs_of(subject)) / total : 0;
}

Records propose(const Showing& survey, Trials& tried) {
  std::vector<Proposal> proposals;
  for (const auto& [key, subject] : survey.subjects) {
    const double share = share_of(survey, key);
    const auto neighbour = share >= kLeastShare ? next_neighbour(subject, tried[key]) : std::nullopt;
    if (!neighbour) continue;
    // A choice about a stage, such as Winograd's tile, replaces its kernels and makes all that was learnt
    // about those useless. So it is tried early.
    const double urgency = subject.kind == "kernel" ? 1 : 2;
    proposals.push_back({key, *neighbour, urgency * share / static_cast<double>(1 + tried[key].size())});
  }
  std::ranges::sort(proposals, std::greater(),
                    [](const Proposal& own) { return std::tie(own.priority, own.subject); });

  Records candidates;
  std::vector<size_t> taken;
  for (const auto& [key, decisions, priority] : proposals) {
    const std::vector<size_t>& launches = survey.subjects.at(key).launches;
    if (priority < kLeastPriority * proposals[0].priority || overlaps(launches, taken)) continue;
    append(taken, launches);
    candidates[key] = decisions;
    tried[key].insert(decisions);
  }
  return candidates;
}

}  // namespace kiln::tuner
