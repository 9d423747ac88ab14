#include "records/answers.h"

#include "compute/loop_nests.h"
#include "ir/printer.h"
#include "schedule/state.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/digest.h"
#include "support/error.h"

namespace kiln {
namespace {

std::string no_longer_offered(const Decisions& decisions) {
  return fmt::format("{} is no longer offered", to_string(decisions));
}

}  // namespace

// The result is the key of rows in users' databases, so its spelling must not change.
std::string tuning_target(std::string_view resolved) {
  if (resolved.starts_with("opencl:") || resolved.starts_with("adreno:")) {
    // `opencl::target_string` prints fp16 as the last of the attributes that every device has.
    const size_t optional_attributes = resolved.find(',', resolved.find("fp16="));
    return std::string(resolved.substr(0, optional_attributes));
  }
  std::string name(resolved);
  const size_t features = name.find(",features=");
  if (name.starts_with("cpu:") && features != std::string::npos) {
    const size_t caches = name.find(",l1=");
    name.erase(features, caches - features);
  }
  return name;
}

std::string resolved_target(const TargetInfo& target) {
  if (target.is_gpu) return target.name;
  const size_t caches = std::min(target.name.find(",l1="), target.name.find(",l2="));
  return fmt::format("{},l1={},l2={}", target.name.substr(0, caches), target.l1_bytes, target.l2_bytes);
}

Answers::Answers(const CompileOptions& options, const TargetInfo& target)
    : is_active_(!options.tuning.empty()), precision_(options.precision), path_(options.tuning) {
  if (!is_active_) return;
  const Database database(options.tuning, Sqlite::IfMissing::Fail);
  const std::string name = tuning_target(resolved_target(target));
  records_ = database.records(name);
  known_ = database.subjects(name);
  if (const auto others = database.targets(); known_.empty() && !others.empty()) {
    warnings_.insert(fmt::format("{} has no records for the target {}, only for {}", options.tuning.string(),
                                 name, fmt::join(others, " and ")));
  }
}

Answers::Answers(Precision precision, Records records, const Records& candidates)
    : precision_(precision), records_(std::move(records)) {
  for (const auto& [key, decisions] : candidates) {
    records_[key] = decisions;
    candidates_.insert(key);
  }
}

int64_t Answers::choose(std::string_view kind, const Stage& stage, const std::vector<std::string>& nodes,
                        const std::vector<int64_t>& options) {
  if (!is_active_) return options.at(0);
  const std::string key = key_of(kind, to_function("stage", {stage}, stage.inputs(), stage.outputs));
  Chooser chooser(decisions_for(key));
  const int64_t answer = chooser.choose(kind, options);
  const std::string label = stage.origins.empty() ? stage.output().name() : stage.origins[0];
  const bool is_new = asked_.add(key, {std::string(kind), label, chooser.questions()}, nodes);
  if (is_new && !chooser.unused().empty()) skip_record(label, no_longer_offered(chooser.unused()));

  return answer;
}

void Answers::schedule(Kernel& kernel, FunctionRef<void(Schedule&)> apply_rules) {
  if (!is_active_) return apply_rules(kernel.schedule);
  kernel.key = key_of("kernel", kernel.schedule.state().function());
  const auto scheduled_with = [&](const Decisions& decisions) {
    Schedule s = kernel.schedule;
    set_chooser(s, Chooser(decisions));
    apply_rules(s);
    return s;
  };
  const auto scheduled_by_record = [&](const Decisions& decisions) {
    try {
      const Schedule s = scheduled_with(decisions);
      const Decisions unused = s.state().chooser().unused();
      if (unused.empty()) return s;
      skip_record(kernel.name, no_longer_offered(unused));
    } catch (const ScheduleError& refusal) {
      skip_record(kernel.name, refusal.what());
    }
    return scheduled_with({});
  };
  const Decisions decisions = decisions_for(kernel.key);
  const bool is_record = !decisions.empty() && !candidates_.contains(kernel.key);
  kernel.schedule = is_record ? scheduled_by_record(decisions) : scheduled_with(decisions);
  asked_.add(kernel.key, {"kernel", kernel.name, kernel.schedule.state().chooser().questions()});
}

void Answers::check_relevance() {
  const auto is_known = [&](const auto& entry) { return known_.contains(entry.first); };
  if (!known_.empty() && std::ranges::none_of(asked_.subjects(), is_known)) {
    warnings_.insert(fmt::format(
        "{} has nothing on any kernel of this model; tune it with the same shapes, dimensions and precision",
        path_.string()));
  }
}

/// The precision is part of the key because choices about stages are made before they are narrowed to
/// float16, when their structure does not show it yet.
std::string Answers::key_of(std::string_view kind, const Function& function) const {
  const std::string structure = fmt::format("{}\n{}", static_cast<int>(precision_), structural_key(function));
  return fmt::format("{}/{}", kind, digest(bytes_of(structure)));
}

Decisions Answers::decisions_for(const std::string& key) const {
  const auto record = records_.find(key);
  return record == records_.end() ? Decisions() : record->second;
}

void Answers::skip_record(const std::string& label, const std::string& reason) {
  const std::scoped_lock lock(warnings_mutex_);
  warnings_.insert(fmt::format("the tuning record for '{}' is skipped: {}", label, reason));
}

std::string to_string(const Decisions& decisions) {
  const auto pairs =
      map(decisions, [](const auto& entry) { return fmt::format("{}={}", entry.first, entry.second); });
  return fmt::format("{}", fmt::join(pairs, ", "));
}

}  // namespace kiln
