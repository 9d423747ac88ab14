#include "driver/listing.h"

#include "support/containers.h"

namespace kiln {

Listings list_kernels(const Plan& plan, const std::vector<std::vector<EntryPoint>>& code) {
  Listings listings;
  for (size_t i = 0; i < code.size(); ++i) {
    const Schedule& schedule = plan.kernels[i].schedule;
    for (const EntryPoint& entry : code[i]) {
      listings[entry.description.symbol] = {
          schedule.trace(), schedule.to_string(),
          fmt::format("{}", fmt::join(concatenated(entry.attachments, {entry.code}), "\n"))};
    }
  }
  return listings;
}

}  // namespace kiln
