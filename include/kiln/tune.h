#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kiln/compile.h"

namespace kiln {

struct TuneOptions {
  /// For all of the work, the final confirmation included.
  double budget_seconds = 60;
  /// How long a model with candidates in it may take to compile and to run once. With 0, Kiln decides.
  double time_limit_seconds = 0;
  /// What the model is timed and checked on. Inputs that are missing are random.
  Feeds inputs;
};

/// A choice on which the records depart from the rule.
struct TunedChoice {
  /// The kernel, or the node, that it is about.
  std::string subject;
  std::string name;
  int64_t untuned = 0;
  int64_t tuned = 0;
  /// The subject's share of the tuned model's time.
  double share = 0;
  /// What all of the subject's choices gain. Absent if the untuned model has no such kernel.
  std::optional<double> speedup;
};

struct TuneReport {
  /// As the records name it.
  std::string target;
  /// How many candidates this call has tried.
  int64_t tried = 0;
  /// Those among them that did not compile, crashed, hung or were wrong, each with the reason.
  std::vector<std::string> failures;
  /// Whether the search ran out of candidates before it ran out of time.
  bool is_complete = false;
  /// How many winners gain too little, all together, to show in the whole model's time. They are not used,
  /// but a later search starts from them.
  int64_t unconfirmed = 0;
  /// The whole model's time without records, over its time with them.
  double speedup = 1;
  /// Those of the slowest subject first.
  std::vector<TunedChoice> choices;
};

/// Searches the choices that rules offer, and keeps those that win in `database`, which is made if it is
/// missing. To use them, compile with the same `options`, and with the database as their `tuning`.
///
/// Candidates are compiled and run in a child of a fork, so the process must not have used the target's GPU.
TuneReport tune(const OnnxSource& source, const std::filesystem::path& database,
                const TuneOptions& tune_options = {}, const CompileOptions& options = {});

TuneReport tune(const GraphBuilder& graph, const std::filesystem::path& database,
                const TuneOptions& tune_options = {}, const CompileOptions& options = {});
/// The same for a tensor program to which no step has been applied.
TuneReport tune(const Schedule& schedule, const std::filesystem::path& database,
                const TuneOptions& tune_options = {}, const CompileOptions& options = {});

/// Adds what `others` hold to `database`, which is made if it is missing. Of two records for one kernel, the
/// later stays.
void merge_tuning(const std::filesystem::path& database, const std::vector<std::filesystem::path>& others);

}  // namespace kiln
