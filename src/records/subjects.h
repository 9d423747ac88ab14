#pragma once

#include <map>
#include <mutex>
#include <set>

#include "plan/plan.h"
#include "support/chooser.h"
#include "targets/target.h"

namespace kiln {

/// What a tuning choice is about: a kernel, or one aspect of a stage. Kernels or stages with the same
/// structure are one subject.
struct Subject {
  /// "kernel", "winograd", "panel", "image" or "weights_image".
  std::string kind;
  std::string label;
  std::vector<Question> questions;
  /// The launches that its choices affect, as positions in `Model::launches()`.
  std::vector<size_t> launches;

  /// The answers that are not the first options.
  Decisions decisions() const;
};

/// By key, which is the kind, a slash, and a hash of the precision and of the unscheduled IR without its
/// names.
using Subjects = std::map<std::string, Subject>;

/// Keeps what one compile has asked, which is the search space around its answers.
class SubjectLog {
 public:
  /// Returns whether the key is new. `nodes` are those whose kernels a choice about a stage affects. Any
  /// thread may call it.
  bool add(const std::string& key, Subject subject, const std::vector<std::string>& nodes = {});
  /// Finds the launches of each subject. `code` has the entry points of each kernel.
  void locate(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code);

  const Subjects& subjects() const { return subjects_; }

 private:
  std::mutex mutex_;
  Subjects subjects_;
  std::map<std::string, std::set<std::string>> nodes_;
};

}  // namespace kiln
