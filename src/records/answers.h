#pragma once

#include <mutex>
#include <set>

#include "records/database.h"
#include "records/subjects.h"

namespace kiln {

/// The target as `kiln devices` prints it: with all that the rules read.
std::string resolved_target(const TargetInfo& target);

/// What records know that target by. A CPU's features are left out, since most kernels make no use of them.
/// So are the attributes that an OpenCL target's string has only at times.
std::string tuning_target(std::string_view resolved);

/// Answers the questions of one compile from tuning records.
class Answers {
 public:
  /// Takes the records for the options' target from their database. With none, it only takes first options.
  Answers(const CompileOptions& options, const TargetInfo& target);
  /// For the search. A record that does not apply in full is skipped, but of a candidate, whatever applies is
  /// taken: a change to one answer may take away a later question.
  Answers(Precision precision, Records records, const Records& candidates);

  /// One of `options` for a stage. `nodes` are those whose kernels the choice affects.
  int64_t choose(std::string_view kind, const Stage& stage, const std::vector<std::string>& nodes,
                 const std::vector<int64_t>& options);
  /// Has `apply_rules` schedule the kernel with its record's decisions. Any thread may call it.
  void schedule(Kernel& kernel, FunctionRef<void(Schedule&)> apply_rules);
  /// Warns, once all has been asked, if the database is about another model.
  void check_relevance();

  SubjectLog& asked() { return asked_; }
  std::set<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  std::string key_of(std::string_view kind, const Function& function) const;
  Decisions decisions_for(const std::string& key) const;
  void skip_record(const std::string& label, const std::string& reason);

  bool is_active_ = true;
  Precision precision_;
  Records records_;
  std::set<std::string> candidates_;
  /// The database that the options name, and all the subjects that it has for the target.
  std::filesystem::path path_;
  std::set<std::string> known_;

  SubjectLog asked_;
  std::mutex warnings_mutex_;
  std::set<std::string> warnings_;
};

/// Such as "rows=4, sweep=2".
std::string to_string(const Decisions& decisions);

}  // namespace kiln
