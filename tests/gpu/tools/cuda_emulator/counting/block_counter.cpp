#include "block_counter.h"

#include <algorithm>
#include <bit>

namespace emu {
namespace {

Footprint footprint_of(const std::vector<Sector>& sectors) {
  Footprint footprint{.sectors = std::ssize(sectors)};
  for (const Sector& sector : sectors) footprint.bytes += std::popcount(sector.used);
  return footprint;
}

Path global_path(Action action) {
  if (action == Action::CopyFrom) return Path::Copy;
  return action == Action::Read ? Path::Load : Path::Store;
}

}  // namespace

void BlockCounter::note(const Event& event, size_t thread, int64_t bytes_in_flight) {
  if (thread >= barriers_reached_.size()) barriers_reached_.resize(thread + 1);
  if (thread / kWarpSize != warp_ || barriers_reached_[thread] != stretch_) {
    close_requests();
    warp_ = thread / kWarpSize;
    stretch_ = barriers_reached_[thread];
  }

  if (event.action == Action::Barrier) {
    ++barriers_reached_[thread];
    if (thread == 0) note_barrier(event);
  } else if (event.action == Action::Wait) {
    learn(*event.loop);
    for (const Loop* loop = event.loop; loop != nullptr; loop = loop->outer) {
      loops_[loop->id].steps[loop->turns].waits[{event.site, 0, event.loop->turns}] += bytes_in_flight;
    }
  } else {
    note_access(event, static_cast<int>(thread % kWarpSize));
  }
}

void BlockCounter::learn(const Loop& loop) {
  for (const Loop* next = &loop; !loops_.contains(next->id); next = next->outer) {
    loops_[next->id] = {.outer = next->outer->id, .line = next->line};
  }
}

void BlockCounter::note_barrier(const Event& event) {
  learn(*event.loop);
  ++loops_[event.loop->id].barriers[event.site];
  for (const Loop* loop = event.loop; loop != nullptr; loop = loop->outer) {
    ++loops_[loop->id].steps[loop->turns].barriers;
  }
}

void BlockCounter::note_access(const Event& event, int lane) {
  const auto address = reinterpret_cast<uint64_t>(event.address);
  const uint64_t offset = address - reinterpret_cast<uint64_t>(shared_.data());
  const bool is_shared = offset < shared_.size();
  const uint64_t first = is_shared ? offset : on_device(address);
  for (int part = 0; part < event.bytes; part += kWidestAccess) {
    OpenRequest& request = open_[{event.site, part, event.loop->turns}];
    if (request.access.lanes == 0) {
      learn(*event.loop);
      request.path = is_shared ? Path::Shared : global_path(event.action);
      request.loop = event.loop->id;
      request.line = event.line;
      request.access.bytes = std::min(event.bytes, kWidestAccess);
    }
    request.access.lanes |= 1U << lane;
    request.access.addresses[lane] = first + part;
  }
}

uint64_t BlockCounter::on_device(uint64_t address) const {
  auto buffer = buffers_.upper_bound(address);
  if (buffer == buffers_.begin()) return address;  // It is in no buffer, and the launch is about to fail.
  --buffer;
  return buffer->second + (address - buffer->first);
}

void BlockCounter::close_requests() {
  for (const auto& [instance, open] : open_) {
    Request& request = requests_.emplace_back(Request{open.path, open.loop, open.line, stretch_});
    if (open.path == Path::Shared) {
      request.conflicts = bank_conflicts(open.access);
    } else {
      request.sectors = sectors_of(open.access);
    }
  }
  open_.clear();
}

Requests BlockCounter::Request::cost() const {
  return {.count = 1, .conflicts = conflicts, .by_request = footprint_of(sectors)};
}

/// The loop of the barrier that the block met most often. Of two such loops, the one that makes more
/// requests.
int BlockCounter::find_main_loop() const {
  int main = 0;
  std::pair<int64_t, int64_t> best;
  for (const auto& [id, loop] : loops_) {
    if (id == 0 || loop.barriers.empty()) continue;
    int64_t repeats = 0;
    for (const auto& [site, count] : loop.barriers) repeats = std::max(repeats, count);
    const auto is_inside = [&](const Request& request) { return is_within(request.loop, id); };
    const std::pair<int64_t, int64_t> weight = {repeats, std::ranges::count_if(requests_, is_inside)};
    if (weight <= best) continue;
    best = weight;
    main = id;
  }
  return main;
}

bool BlockCounter::is_within(int loop, int outer) const {
  while (loop >= 0 && loop != outer) loop = loops_.at(loop).outer;
  return loop == outer;
}

Traffic BlockCounter::traffic_within(int loop) const {
  Traffic traffic;
  std::map<std::pair<Path, int64_t>, std::vector<Sector>> by_stretch;
  for (const Request& request : requests_) {
    if (!is_within(request.loop, loop)) continue;
    traffic[request.path].add(request.cost());
    std::vector<Sector>& touched = by_stretch[{request.path, request.stretch}];
    touched.insert(touched.end(), request.sectors.begin(), request.sectors.end());
  }
  for (auto& [key, sectors] : by_stretch) {
    unite(sectors);
    traffic[key.first].by_block.add(footprint_of(sectors));
  }
  return traffic;
}

Counts BlockCounter::finish() {
  close_requests();
  Counts counts{.blocks = 1, .overall = traffic_within(0)};
  for (const Request& request : requests_) counts.by_line[request.line][request.path].add(request.cost());

  const int id = find_main_loop();
  const SourceLoop& loop = loops_.at(id);
  MainLoop& main = counts.main_loop;
  main.line = loop.line;
  main.steps = std::max<int64_t>(std::ssize(loop.steps), 1);
  main.traffic = id == 0 ? counts.overall : traffic_within(id);
  for (const auto& [turns, step] : loop.steps) {
    main.barriers = std::max(main.barriers, step.barriers);
    main.waits = std::max<int64_t>(main.waits, std::ssize(step.waits));
    if (step.waits.empty()) continue;
    // A step is held up by its strictest wait. The last steps start no copies, so the best step is the usual
    // one.
    const auto strictest =
        std::ranges::min_element(step.waits, {}, [](const auto& wait) { return wait.second; });
    main.bytes_in_flight = std::max(main.bytes_in_flight, strictest->second);
  }
  return counts;
}

}  // namespace emu
