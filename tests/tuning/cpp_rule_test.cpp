// A rule in C++ offers its choices through the public interface.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "frontend/tensor_program.h"
#include "support/scope_exit.h"
#include "tuner/tune.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::Field;

bool unroll_last_loop(Schedule& s, BlockRef block, const TargetInfo& /*target*/) {
  const int64_t factor = s.choose("unroll", {256, 1, 128});
  s.unroll(s.split(s.get_loops(block).back(), {std::nullopt, factor})[1]);
  return true;
}

TEST(Tuning, BettersTheChoiceOfARuleInCpp) {
  const auto database = std::filesystem::path(testing::TempDir()) / fmt::format("kiln-{}.db", getpid());
  const ScopeExit remove([&] { std::filesystem::remove(database); });
  const Tensor a = placeholder({1024}, DType::F32, "a");
  const Schedule program({a}, {compute({1024}, [&](const Indices& i) { return a(i) * a(i); }, "b")});
  CompileOptions options{.rules = {{"unroll_last_loop", unroll_last_loop}}};
  const int64_t untuned_bytes = build(program, options).memory().code_bytes;

  const auto code_bytes = [](const Model& model) {
    return std::vector<double>(1, model.memory().code_bytes);
  };
  const TuneReport report =
      tuner::tune({.source = open_tensor_program(program), .options = options, .count = code_bytes}, database,
                  {.budget_seconds = 3600});
  EXPECT_THAT(report.choices, ElementsAre(Field(&TunedChoice::tuned, 1)));

  options.tuning = database;
  EXPECT_LT(build(program, options).memory().code_bytes, untuned_bytes);
  // The public call, on the clock, finds that all has been tried.
  const TuneReport again = tune(program, database, {.budget_seconds = 3600}, options);
  EXPECT_EQ(again.tried, 0);
  EXPECT_TRUE(again.is_complete);
}

}  // namespace
}  // namespace kiln
