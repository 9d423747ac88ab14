#include "tests/ir/fuzzing.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "support/error.h"

namespace kiln::test {
namespace {

constexpr int kMaxReports = 5;

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoll(text);
}

}  // namespace

bool for_each_seed(int64_t usual_count, const std::function<void(Random&)>& test_case) {
  const int64_t first = setting("KILN_FUZZ_SEED", 0);
  const int64_t count = setting("KILN_FUZZ_CASES", usual_count);
  int reports = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    try {
      Random random(seed);
      test_case(random);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "KILN_FUZZ_SEED=" << seed << " KILN_FUZZ_CASES=1: " << error.what();
      if (++reports == kMaxReports) return false;
    }
  }
  return count >= usual_count;
}

void explained(const std::function<void()>& check, const std::function<std::string()>& context) {
  try {
    check();
  } catch (const std::exception& error) {
    fail<InternalError>("{}\n{}", error.what(), context());
  }
}

}  // namespace kiln::test
