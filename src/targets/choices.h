#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "kiln/schedule.h"
#include "support/containers.h"

namespace kiln {

// How the built-in rules offer their choices to tuning.

/// Like `Schedule::choose`, but a name that is used again becomes a new question: "rows", then "rows2". A
/// rule may schedule several blocks of one kernel, and the best answer for one is not the best for the next.
int64_t choose_afresh(Schedule& s, std::string_view name, const std::vector<int64_t>& options);

/// A question of yes or no.
bool choose_whether(Schedule& s, std::string_view name, bool is_likely);

/// Asks for one property of the candidates, which are best first, and keeps those that have the answer.
template <typename Candidate, typename Property>
void narrow_by(Schedule& s, std::string_view name, std::vector<Candidate>& candidates, Property property) {
  constexpr size_t kMostOptions = 5;
  std::vector<int64_t> options;
  for (const int64_t value : map(candidates, property)) {
    if (options.size() < kMostOptions) append_unique(options, value);
  }
  const int64_t answer = choose_afresh(s, name, options);
  std::erase_if(candidates, [&](const Candidate& own) { return std::invoke(property, own) != answer; });
}

/// The items in rising order of cost. Those that cost the same keep their order.
template <typename Items, typename Cost>
auto cheapest_first(const Items& items, Cost cost) {
  std::vector<std::pair<double, size_t>> order;
  for (const auto& item : items) order.emplace_back(cost(item), order.size());
  std::ranges::sort(order);
  return map(order, [&](const auto& entry) { return items[entry.second]; });
}

/// `best`, and then its half, its double, its quarter and its fourfold, as far as they are in the range.
std::vector<int64_t> scaled_options(int64_t best, int64_t least, int64_t most);

}  // namespace kiln
