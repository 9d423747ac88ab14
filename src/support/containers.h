#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace kiln {

/// The results of `function` on each item, in order.
template <typename Items, typename Function>
auto map(const Items& items, Function&& function) {
  std::vector<std::decay_t<std::invoke_result_t<Function&, decltype(*std::begin(items))>>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

/// The items that satisfy `keep`, in order.
template <typename Items, typename Predicate>
auto filter(const Items& items, Predicate&& keep) {
  std::vector<std::decay_t<decltype(*std::begin(items))>> kept;
  for (const auto& item : items) {
    if (std::invoke(keep, item)) kept.push_back(item);
  }
  return kept;
}

template <typename Items, typename Item>
bool contains(const Items& items, const Item& item) {
  return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

template <typename Items>
bool overlaps(const Items& a, const Items& b) {
  return std::ranges::find_first_of(a, b) != std::end(a);
}

template <typename Item, typename Items>
void append(std::vector<Item>& to, const Items& items) {
  to.insert(to.end(), std::begin(items), std::end(items));
}

template <typename Item>
void append_unique(std::vector<Item>& to, const Item& item) {
  if (!contains(to, item)) to.push_back(item);
}

template <typename Item>
std::vector<Item> concatenated(std::vector<Item> first, const std::vector<Item>& second) {
  append(first, second);
  return first;
}

/// Joins lambdas into one visitor for `std::visit`.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace kiln
