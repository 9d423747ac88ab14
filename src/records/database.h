#pragma once

#include <map>
#include <set>

#include "records/sqlite.h"
#include "support/chooser.h"

namespace kiln {

/// Decisions, by the key of the kernel or the stage that they are about.
using Records = std::map<std::string, Decisions>;

/// The candidates that have been tried, by the same keys.
using Trials = std::map<std::string, std::set<Decisions>>;

/// What became of a candidate.
enum class Outcome : uint8_t {
  /// A tuner is trying it, or was when it was killed.
  Begun,
  /// It beat the best before it, but no whole model has confirmed it yet.
  Won,
  /// It is, or once was, a record.
  Kept,
  Lost,
  /// It did not compile, crashed, hung or was wrong.
  Failed,
};

struct Finding {
  std::string subject;
  /// The subject's name in the model that was being tuned.
  std::string label;
  Decisions decisions;
  Outcome outcome = Outcome::Lost;
  /// The best model's time for the subject, over the candidate's. It is 0 if the candidate was not timed.
  double speedup = 0;
  /// Why it failed.
  std::string detail;
};

enum class Unfinished : uint8_t { Included, Excluded };

/// What tuning has found, in an SQLite file that any number of processes may share.
///
/// The table `records` has the decisions that a compile applies, for each target and subject. The table
/// `trials` has every candidate that was tried, so that a search can resume and two tuners do not repeat each
/// other.
class Database {
 public:
  Database(const std::filesystem::path& path, Sqlite::IfMissing if_missing);

  std::vector<std::string> targets() const;
  /// All that have a record or a trial.
  std::set<std::string> subjects(const std::string& target) const;

  /// What the compiler uses.
  Records records(const std::string& target) const;
  /// The records, with the latest unconfirmed winner in the place of each that has been beaten.
  Records leaders(const std::string& target) const;
  Trials trials(const std::string& target, Unfinished unfinished) const;

  // Each of these is one transaction.

  /// A trial that has finished is replaced only by a win.
  void add_trials(const std::string& target, const std::vector<Finding>& findings) const;
  /// Makes these findings records. Any other winner for the same subjects is marked as lost.
  void set_records(const std::string& target, const std::vector<Finding>& records) const;
  void reject_winners(const std::string& target, const std::vector<std::string>& subjects) const;
  /// Deletes records and trials alike.
  void forget(const std::string& target, const std::vector<std::string>& subjects) const;
  /// Where both have a row with one key, the later one stays.
  void merge(const Database& other) const;

 private:
  bool is_blank() const;
  void check_version() const;
  std::vector<Sqlite::Row> select(const std::string& query, const Sqlite::Row& arguments = {}) const;
  std::vector<std::pair<std::string, Decisions>> select_decisions(const std::string& source,
                                                                  const std::string& target) const;

  Sqlite file_;
};

}  // namespace kiln
