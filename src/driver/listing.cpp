#include "driver/listing.h"

#include "schedule/state.h"
#include "support/containers.h"

namespace kiln {

Listings list_kernels(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code) {
  Listings listings;
  for (size_t i = 0; i < code.size(); ++i) {
    const Schedule& schedule = plan.kernels[i].schedule;
    for (const EntryPoint& entry : code[i]) {
      listings[entry.description.symbol] = {
          annotated_trace(schedule), schedule.to_string(),
          fmt::format("{}", fmt::join(concatenated(entry.attachments, {entry.code}), "\n"))};
    }
  }
  return listings;
}

std::string list_loops(const Plan& plan) {
  const auto loops_of = [](const Kernel& kernel) { return kernel.schedule.to_string(); };
  return fmt::format("{}", fmt::join(map(plan.kernels, loops_of), "\n"));
}

std::string list_traces(const Plan& plan) {
  const auto trace_of = [](const Kernel& kernel) {
    return fmt::format("# {}: {}\n{}", kernel.name, fmt::join(kernel.rules, ", "),
                       annotated_trace(kernel.schedule));
  };
  return fmt::format("{}", fmt::join(map(plan.kernels, trace_of), "\n"));
}

std::string list_code(const std::vector<std::vector<EntryPoint>>& code) {
  std::vector<std::string> definitions;
  std::vector<std::string> texts;
  for (const std::vector<EntryPoint>& entries : code) {
    for (const EntryPoint& entry : entries) {
      for (const std::string& definition : entry.attachments) append_unique(definitions, definition);
      texts.push_back(entry.code);
    }
  }
  return fmt::format("{}", fmt::join(concatenated(definitions, texts), "\n"));
}

}  // namespace kiln
