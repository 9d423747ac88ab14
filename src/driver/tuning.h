#pragma once

#include <mutex>

#include "driver/plan.h"
#include "records/database.h"
#include "targets/target.h"

namespace kiln {

/// What choices are made about: a kernel, or one aspect of a stage. All that have one structure are one.
struct Subject {
  /// "kernel", "winograd", "panel", "image" or "weights_image".
  std::string kind;
  std::string label;
  std::vector<Question> questions;
  /// Among the model's, those that its choices affect.
  std::vector<size_t> launches;

  /// The answers that are not the first options.
  Decisions decisions() const;
};

/// By key, which is the kind and a digest of the structure.
using Subjects = std::map<std::string, Subject>;

/// The target as records name it, and as `kiln devices` prints it: with all that the rules read.
std::string tuning_target(const TargetInfo& target);

/// The code of kernels that have been compiled, for the next compilation of the same model for the same
/// target.
struct CodeMemo {
  /// The entry points are in terms of this function's buffers and dimensions.
  struct Entry {
    Function function;
    std::vector<Expr> dims;
    std::vector<EntryPoint> code;
  };

  std::map<std::string, Entry> entries;
};

/// Answers the questions of one compilation from records, and keeps what was asked.
class Tuning {
 public:
  /// Takes the records for the options' target from their database. With none, it only takes first options.
  Tuning(const CompileOptions& options, const TargetInfo& target);

  /// For the search. A record that does not apply in full is skipped, but of a candidate, whatever applies is
  /// taken: a change to one answer may take away a later question.
  Tuning(const CompileOptions& options, Records records, const Records& candidates, CodeMemo& memo);

  /// One of `options` for a stage. `nodes` are those whose kernels the choice affects.
  int64_t choose(std::string_view kind, const Stage& stage, const std::vector<std::string>& nodes,
                 const std::vector<int64_t>& options);

  /// Has `apply_rules` schedule the kernel with its record's decisions. Any thread may call it.
  void schedule(Kernel& kernel, FunctionRef<void(Schedule&)> apply_rules);

  /// The result of `generate`, or what that gave for an equal kernel, which `kernel` then becomes. Any thread
  /// may call it.
  std::vector<EntryPoint> remember(Kernel& kernel, FunctionRef<std::vector<EntryPoint>()> generate);

  /// Finds the launches of each subject. `code` has the entry points of each kernel.
  void locate(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code);

  /// Notes that a kernel could not be compiled. Any thread may call it.
  void blame(const Kernel& kernel);

  const Subjects& subjects() const { return subjects_; }
  std::set<std::string> take_warnings() { return std::exchange(warnings_, {}); }
  /// The key of a kernel that could not be compiled.
  const std::string& culprit() const { return culprit_; }

 private:
  std::string key_of(std::string_view kind, const Function& function) const;
  Decisions decisions_for(const std::string& key) const;
  void skip_record(const std::string& label, const std::string& reason);

  bool is_active_ = true;
  Precision precision_;
  Records records_;
  std::set<std::string> candidates_;
  CodeMemo* memo_ = nullptr;
  /// The database that the options name, and all the subjects that it has for the target.
  std::filesystem::path path_;
  std::set<std::string> known_;

  std::mutex mutex_;
  Subjects subjects_;
  std::map<std::string, std::set<std::string>> nodes_;
  std::set<std::string> warnings_;
  std::string culprit_;
};

// Like `compile` and `build`, with these answers and no cache.
Model compile_with(const OnnxSource& source, const CompileOptions& options, Tuning& tuning);
Model compile_with(const Schedule& schedule, const CompileOptions& options, Tuning& tuning);

/// Such as "rows=4, sweep=2".
std::string to_string(const Decisions& decisions);

}  // namespace kiln
