#include "driver/tuning.h"

#include "compute/loop_nests.h"
#include "ir/printer.h"
#include "schedule/state.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/digest.h"
#include "support/error.h"
#include "targets/traits.h"

namespace kiln {
namespace {

std::string no_longer_offered(const Decisions& decisions) {
  return fmt::format("{} is no longer offered", to_string(decisions));
}

}  // namespace

Decisions Subject::decisions() const {
  Decisions departures;
  for (const auto& [name, options, taken] : questions) {
    if (taken != options[0]) departures.emplace(name, taken);
  }
  return departures;
}

std::string tuning_target(const TargetInfo& target) {
  if (is_gpu(target)) return target.name;
  const size_t caches = std::min(target.name.find(",l1="), target.name.find(",l2="));
  return fmt::format("{},l1={},l2={}", target.name.substr(0, caches), target.l1_bytes, target.l2_bytes);
}

Tuning::Tuning(const CompileOptions& options, const TargetInfo& target)
    : is_active_(!options.tuning.empty()), precision_(options.precision), path_(options.tuning) {
  if (!is_active_) return;
  const Database database(options.tuning, Sqlite::IfMissing::Fail);
  records_ = database.records(tuning_target(target));
  known_ = database.subjects(tuning_target(target));
  if (const auto others = database.targets(); known_.empty() && !others.empty()) {
    warnings_.insert(fmt::format("{} has no records for the target {}, only for {}", options.tuning.string(),
                                 tuning_target(target), fmt::join(others, " and ")));
  }
}

Tuning::Tuning(const CompileOptions& options, Records records, const Records& candidates, CodeMemo& memo)
    : precision_(options.precision), records_(std::move(records)), memo_(&memo) {
  for (const auto& [key, decisions] : candidates) {
    records_[key] = decisions;
    candidates_.insert(key);
  }
}

int64_t Tuning::choose(std::string_view kind, const Stage& stage, const std::vector<std::string>& nodes,
                       const std::vector<int64_t>& options) {
  if (!is_active_) return options.at(0);
  const std::string key = key_of(kind, to_function("stage", {stage}, stage.inputs(), stage.outputs));
  Chooser chooser(decisions_for(key));
  const int64_t answer = chooser.choose(kind, options);
  const std::string label = stage.origins.empty() ? stage.output().name() : stage.origins[0];
  const bool is_new =
      subjects_.try_emplace(key, Subject{std::string(kind), label, chooser.questions()}).second;
  if (is_new && !chooser.unused().empty()) skip_record(label, no_longer_offered(chooser.unused()));
  nodes_[key].insert(nodes.begin(), nodes.end());
  return answer;
}

void Tuning::schedule(Kernel& kernel, FunctionRef<void(Schedule&)> apply_rules) {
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
  const std::scoped_lock lock(mutex_);
  subjects_.try_emplace(kernel.key,
                        Subject{"kernel", kernel.name, kernel.schedule.state().chooser().questions()});
}

std::vector<EntryPoint> Tuning::remember(Kernel& kernel, FunctionRef<std::vector<EntryPoint>()> generate) {
  if (memo_ == nullptr) return generate();
  const std::string key =
      fmt::format("{} {} {}", kernel.name, kernel.key, digest(bytes_of(structural_key(kernel.function))));
  std::unique_lock lock(mutex_);
  if (const auto entry = memo_->entries.find(key); entry != memo_->entries.end()) {
    kernel.function = entry->second.function;
    kernel.dims = entry->second.dims;
    return entry->second.code;
  }
  lock.unlock();
  std::vector<EntryPoint> code = generate();
  lock.lock();
  memo_->entries.emplace(key, CodeMemo::Entry{kernel.function, kernel.dims, code});
  return code;
}

void Tuning::locate(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code) {
  if (!is_active_) return;
  const auto is_known = [&](const auto& entry) { return known_.contains(entry.first); };
  if (!known_.empty() && std::ranges::none_of(subjects_, is_known)) {
    warnings_.insert(fmt::format(
        "{} has nothing on any kernel of this model; tune it with the same shapes, dimensions and precision",
        path_.string()));
  }
  size_t launch = 0;
  for (const Call& call : plan.calls) {
    std::vector<std::string> stages;
    for (const auto& [key, nodes] : nodes_) {
      const auto is_affected = [&](const std::string& node) { return nodes.contains(node); };
      if (std::ranges::any_of(call.origins, is_affected)) stages.push_back(key);
    }
    for (const Choice& choice : call.choices) {
      for (const size_t end = launch + code[choice.kernel].size(); launch < end; ++launch) {
        for (const std::string& key : concatenated(stages, {plan.kernels[choice.kernel].key})) {
          if (subjects_.contains(key)) subjects_.at(key).launches.push_back(launch);
        }
      }
    }
  }
}

void Tuning::blame(const Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  culprit_ = kernel.key;
}

/// Stages are chosen for before they are narrowed, so their structure does not show the precision.
std::string Tuning::key_of(std::string_view kind, const Function& function) const {
  const std::string structure = fmt::format("{}\n{}", static_cast<int>(precision_), structural_key(function));
  return fmt::format("{}/{}", kind, digest(bytes_of(structure)));
}

Decisions Tuning::decisions_for(const std::string& key) const {
  const auto record = records_.find(key);
  return record == records_.end() ? Decisions() : record->second;
}

void Tuning::skip_record(const std::string& label, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  warnings_.insert(fmt::format("the tuning record for '{}' is skipped: {}", label, reason));
}

std::string to_string(const Decisions& decisions) {
  const auto pairs =
      map(decisions, [](const auto& entry) { return fmt::format("{}={}", entry.first, entry.second); });
  return fmt::format("{}", fmt::join(pairs, ", "));
}

}  // namespace kiln
