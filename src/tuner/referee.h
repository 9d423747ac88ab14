#pragma once

#include "tuner/match.h"

namespace kiln::tuner {

/// Compiles, checks and times the entrants of matches. They run in this process and may crash it, so a
/// referee lives in a child.
class Referee {
 public:
  explicit Referee(const Job& job) : job_(job) {}

  Result play(const Match& match);

 private:
  struct Compiled {
    Model model;
    Subjects subjects;
  };

  Compiled compile(const Entrant& entrant);
  Compiled compile_and_check(const Entrant& entrant);
  void take_reference(const Model& untuned);
  void crown(const Records& records);
  void take_turns(const Match& match, const std::vector<Compiled>& entrants, Result& result) const;
  std::vector<double> time_launches(const Model& model) const;
  double time_whole(const Model& model) const;

  const Job& job_;
  CodeMemo memo_;
  std::set<std::string> warnings_;
  std::string culprit_;

  Feeds feeds_;
  /// The untuned model's outputs.
  std::vector<Array> expected_;

  std::optional<Compiled> champion_;
  Records champions_records_;
};

}  // namespace kiln::tuner
