// The promise of schedules: a step is refused, or the result stays the same.
#include <gtest/gtest.h>

#include "schedule/state.h"
#include "support/error.h"
#include "tests/lower/checked_passes.h"
#include "tests/schedule/random_program.h"
#include "tests/schedule/random_steps.h"

namespace kiln::test {
namespace {

/// Those of kiln/schedule.h, with a shifting split counted apart.
constexpr size_t kPrimitives = 33;

using FinalCheck =
    std::function<void(const Schedule& plain, const Schedule& scheduled, const Oracle&, Random&)>;

void check_replay(Schedule plain, const Schedule& scheduled) {
  plain.replay(scheduled.trace());
  if (plain.trace() != scheduled.trace()) fail("the trace replays as\n{}", plain.trace());
  if (plain.to_string() != scheduled.to_string()) fail("the trace replays to\n{}", plain.to_string());
}

/// Checks every step in the interpreter, and each finished schedule with `final_check` too.
void fuzz_schedules(int64_t usual_count, const FinalCheck& final_check) {
  Tallies tallies;
  int64_t schedules = 0;
  const bool is_full_run = for_each_seed(usual_count, [&](Random& random) {
    const Schedule plain = random_program(random);
    Schedule schedule = plain;
    const auto check = [&] {
      const Oracle oracle(plain.state().function(), random);
      take_random_steps(schedule, random, tallies, [&] { oracle.check(schedule.state().function()); });
      check_replay(plain, schedule);
      final_check(plain, schedule, oracle, random);
    };
    explained(check, [&] {
      return fmt::format("program:\n{}trace:\n{}scheduled:\n{}", plain.to_string(), schedule.trace(),
                         schedule.to_string());
    });
    ++schedules;
  });
  fmt::print("{} schedules\n{:24}{:>8}{:>10}\n", schedules, "primitive", "tried", "accepted");
  for (const auto& [name, tally] : tallies) fmt::print("{:24}{:8}{:10}\n", name, tally.tried, tally.accepted);
  if (!is_full_run) return;
  EXPECT_EQ(tallies.size(), kPrimitives);
  for (const auto& [name, tally] : tallies) EXPECT_GT(tally.accepted * 20, tally.tried) << name;
}

TEST(ScheduleFuzz, Interpreted) {
  fuzz_schedules(500, [](const Schedule&, const Schedule& scheduled, const Oracle& oracle, Random&) {
    check_pipeline(scheduled.state().function(), oracle);
  });
}

TEST(ScheduleFuzz, Native) {
  fuzz_schedules(
      200, [](const Schedule& plain, const Schedule& scheduled, const Oracle& oracle, Random& random) {
        check_native(scheduled, oracle, random);
        if (random.percent(25)) {
          explained([&] { check_native(plain, oracle, random); }, [] { return "as the rules schedule it"; });
        }
      });
}

}  // namespace
}  // namespace kiln::test
