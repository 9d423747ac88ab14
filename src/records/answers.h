// How tuning records reach a compile.
//
// Where a rule or a pass has several options, it asks which to take. The *subject* of such a question is a
// kernel or a stage, and is known by a hash of its structure, so one record serves every model that has that
// kernel. A record holds only answers and no code, so it can pick only what a rule offers.
#pragma once

#include <mutex>
#include <set>

#include "records/database.h"
#include "records/subjects.h"

namespace kiln {

/// The target string as `kiln devices` prints it, with every attribute that the rules read.
std::string resolved_target(const TargetInfo& target);

/// The name under which records for a resolved target are stored. A CPU's features are left out, since most
/// kernels make no use of them. So are the optional attributes of an OpenCL target.
///
///   cpu:arch=x86-64-v3,features=avxvnni,l1=32768,l2=524288   ->  cpu:arch=x86-64-v3,l1=32768,l2=524288
///   opencl:...,units=8,fp16=1,wave_size=64                   ->  opencl:...,units=8,fp16=1
std::string tuning_target(std::string_view resolved);

/// Answers the questions of one compile from tuning records.
class Answers {
 public:
  /// Reads the target's records from the database that the options name. If they name none, every question
  /// gets its first option.
  Answers(const CompileOptions& options, const TargetInfo& target);
  /// For the tuner. A record that does not apply in full is skipped. A candidate is applied as far as it can
  /// be, because changing one answer may remove a later question.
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
