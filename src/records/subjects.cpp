#include "records/subjects.h"

#include <algorithm>

#include "support/containers.h"

namespace kiln {

Decisions Subject::decisions() const {
  Decisions departures;
  for (const auto& [name, options, taken] : questions) {
    if (taken != options[0]) departures.emplace(name, taken);
  }
  return departures;
}

bool SubjectLog::add(const std::string& key, Subject subject, const std::vector<std::string>& nodes) {
  const std::scoped_lock lock(mutex_);
  if (!nodes.empty()) nodes_[key].insert(nodes.begin(), nodes.end());
  return subjects_.try_emplace(key, std::move(subject)).second;
}

void SubjectLog::locate(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code) {
  size_t launch = 0;
  for (const Call& call : plan.calls) {
    std::vector<std::string> stages;
    for (const auto& [key, nodes] : nodes_) {
      const auto is_affected = [&](const std::string& node) { return nodes.contains(node); };
      if (std::ranges::any_of(call.origins, is_affected)) stages.push_back(key);
    }
    for (const Dispatch& dispatch : call.dispatches) {
      for (const size_t end = launch + code[dispatch.kernel].size(); launch < end; ++launch) {
        for (const std::string& key : concatenated(stages, {plan.kernels[dispatch.kernel].key})) {
          if (subjects_.contains(key)) subjects_.at(key).launches.push_back(launch);
        }
      }
    }
  }
}

}  // namespace kiln
