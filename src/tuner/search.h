#pragma once

#include <deque>

#include "kiln/tune.h"
#include "support/progress.h"
#include "tuner/machine.h"
#include "tuner/verdict.h"

namespace kiln::tuner {

/// Climbs from the rules' own choices, one changed answer at a time. All that it learns is in the database
/// after each round, so another search, later or at the same time, carries on from there.
class Search {
 public:
  /// The job's target is as records name it. `start` is when the budget began to run.
  Search(const Job& job, const TuneOptions& options, const Database& database, Machines& machines,
         double start);

  TuneReport run();

 private:
  bool climb(Activity& activity);
  void follow_leaders();
  std::optional<Failure> survey(const Records& records);
  double seconds_with_one_more_round() const;
  std::vector<Records> next_batches();
  void play_round(const std::vector<Records>& batches);
  std::vector<Finding> judge(const Records& batch, const Result& result) const;
  std::vector<Finding> narrow_down(Records batch, const Failure& failure);
  void settle(std::vector<Finding> findings);

  bool confirm(Activity& activity);
  Result race_against(const Records& rival);
  void describe_choices(const Result& race);

  std::vector<Result> play(const std::vector<Match>& matches);
  std::vector<std::string> departures_from(const Records& records) const;
  Finding finding(const std::string& subject, const Decisions& decisions, Outcome outcome) const;

  const Job& job_;
  const TuneOptions& options_;
  const Database& database_;
  Machines& machines_;
  const std::string target_;
  const double start_;

  /// The best so far, and how the model does with it.
  Records champion_;
  Showing survey_;
  /// Batches to play before any new one: the parts of those that failed.
  std::deque<Records> replays_;

  // What the last of each took, in seconds.
  double survey_seconds_ = 0;
  double round_seconds_ = 0;
  double turn_seconds_ = 0;
  double time_limit_ = 0;

  std::set<std::string> warnings_;
  TuneReport report_;
};

}  // namespace kiln::tuner
