// What every seeded property test shares.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

namespace kiln::test {

/// Draws the same numbers with every standard library, which its distributions would not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  /// Ends included.
  int64_t between(int64_t min, int64_t max) {
    return min + static_cast<int64_t>(engine_() % static_cast<uint64_t>(max - min + 1));
  }
  size_t below(size_t count) { return engine_() % count; }
  bool percent(int chance) { return between(0, 99) < chance; }

  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(items.size())];
  }
  template <typename Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }
  template <typename Item>
  std::vector<Item> shuffled(std::vector<Item> items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
    return items;
  }

 private:
  std::mt19937_64 engine_;
};

/// Runs `test_case` with consecutive seeds, and reports what it throws. KILN_FUZZ_SEED sets the first
/// seed, and KILN_FUZZ_CASES takes the place of `usual_count`. Returns whether at least the usual number
/// ran, so that statistics mean something.
bool for_each_seed(int64_t usual_count, const std::function<void(Random&)>& test_case);

/// Runs `check`, and adds `context()` to the message of whatever it throws.
void explained(const std::function<void()>& check, const std::function<std::string()>& context);

}  // namespace kiln::test
