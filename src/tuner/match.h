#pragma once

#include "driver/compile.h"
#include "support/os/child.h"

namespace kiln::tuner {

/// What is being tuned.
struct Job {
  SourcePtr source;
  CompileOptions options;
  Feeds inputs;

  Fork fork = fork_process;
  /// If it is given, it takes the place of the clock, and returns a cost for each of a model's launches.
  std::function<std::vector<double>(const Model&)> count;
};

/// One way to compile the model.
struct Entrant {
  Records records;
  /// These take the place of their subjects' records.
  Records candidates;
};

/// Whole models that run turn by turn. Each kernel so meets its weights and its inputs as cold as it will in
/// use, and one match judges a candidate for every subject at once.
struct Match {
  Records champion;
  std::optional<Entrant> challenger;
  /// In how many turns each launch is timed, and in how many more the model is timed from end to end.
  int launch_turns = 0;
  int whole_turns = 0;
  /// For all but compiling and checking the champion, in seconds.
  std::optional<double> time_limit;
};

/// How an entrant did.
struct Showing {
  Subjects subjects;
  /// By turn, and then by launch.
  std::vector<std::vector<double>> launch_costs;
  /// By turn.
  std::vector<double> whole_costs;

  /// By turn.
  std::vector<double> costs_of(const std::string& subject) const;
  std::vector<double> total_costs() const;
};

struct Failure {
  std::string reason;
  /// The kernel that did not compile, if that is known.
  std::string culprit;
  bool is_champions = false;
};

struct Result {
  Showing champion;
  Showing challenger;
  std::optional<Failure> failure;
  std::set<std::string> warnings;
  /// What one turn of one entrant took.
  double turn_seconds = 0;
};

// Messages, for another process of the same version of Kiln.

std::string encode(const Match& match);
std::string encode(const Result& result);
/// A job travels with the model's files, but without its callbacks and rules.
std::string encode(const Job& job);

Match decode_match(std::string_view message);
Result decode_result(std::string_view message);
/// Writes the model's files to `folder`.
Job decode_job(std::string_view message, const std::filesystem::path& folder);

}  // namespace kiln::tuner
