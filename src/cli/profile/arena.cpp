#include "cli/profile/arena.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/integer.h"

namespace kiln::cli {
namespace {

using namespace runtime;

/// The launches in a loop's body, from `first` up to but not including `end`.
struct Body {
  size_t first = 0;
  size_t end = 0;
};

bool is_launch(const Instruction& instruction) { return std::holds_alternative<Launch>(instruction); }

}  // namespace

ArenaUse trace_arena(const Program& program, const Recording& run) {
  std::vector<const Launch*> launches;
  std::vector<Body> loops;
  for (auto at = program.instructions.begin(); at != program.instructions.end(); ++at) {
    if (const auto* launch = std::get_if<Launch>(&*at)) launches.push_back(launch);
    if (const auto* loop = std::get_if<Loop>(&*at)) {
      loops.push_back(
          {launches.size(), launches.size() + std::count_if(at + 1, at + 1 + loop->length, is_launch)});
    }
  }

  std::set<size_t> taken;
  for (const Event& event : run.events) taken.insert(event.launch);
  std::map<SlotId, Tenant> tenants;
  std::set<SlotId> in_images;
  for (const size_t launch : taken) {
    for (const SlotId id : launches[launch]->buffers) {
      const Slot& slot = program.slots[id];
      if (slot.kind == Slot::Kind::Image && !program.images[slot.port].is_constant) in_images.insert(id);
      if (slot.kind != Slot::Kind::Arena) continue;
      const Tenant arrival{run.sizes[slot.offset], run.sizes[slot.bytes], launch};
      tenants.try_emplace(id, arrival).first->second.last = launch;
    }
  }

  ArenaUse use{.bytes = run.sizes[program.arena_bytes],
               .live_bytes = std::vector<int64_t>(launches.size()),
               .tensors_in_images = in_images.size()};
  for (auto& [id, tenant] : tenants) {
    // What a loop reads from before it must last through every trip.
    for (const auto& [first, end] : loops) {
      if (tenant.first < first && tenant.last >= first) tenant.last = std::max(tenant.last, end - 1);
    }
    for (size_t launch = tenant.first; launch <= tenant.last; ++launch)
      use.live_bytes[launch] += tenant.bytes;
    use.tenants.push_back(tenant);
  }
  if (!launches.empty()) use.peak_live_bytes = std::ranges::max(use.live_bytes);
  for (const auto& [slot, bytes] : run.allocations)
    use.data_sized_bytes = checked_add(use.data_sized_bytes, bytes);
  return use;
}

}  // namespace kiln::cli
