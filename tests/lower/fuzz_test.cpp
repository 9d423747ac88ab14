// Each pass keeps what any well-formed function computes, alone and in any order.
#include <gmock/gmock.h>

#include "ir/printer.h"
#include "lower/pipeline.h"
#include "schedule/state.h"
#include "support/containers.h"
#include "support/error.h"
#include "tests/lower/checked_passes.h"
#include "tests/lower/random_function.h"
#include "tests/schedule/random_program.h"
#include "tests/schedule/random_steps.h"

namespace kiln::test {
namespace {

/// These act on what only a schedule makes.
const std::vector<std::string_view> kPassesForSchedules = {"expand-intrinsics", "lower-blocks",
                                                           "roll-buffers", "double-buffers"};

/// Runs passes under an oracle, and counts how often each changes something.
class PassFuzz : public testing::Test {
 protected:
  Function run(const Pass& pass, const Function& function, const Oracle& oracle) {
    try {
      Function result = run_checked(pass.name, function, oracle);
      if (to_string(result) != to_string(function)) ++fired_[pass.name];
      return result;
    } catch (const Error& error) {
      const bool asks_for_another_pass =
          typeid(error) == typeid(Error) && std::string_view(error.what()).ends_with(" first");
      if (!asks_for_another_pass) throw;
      return function;
    }
  }

  void run_in_random_order(Function function, const Oracle& oracle, Random& random) {
    for (int i = 0; i < 16; ++i) {
      function = run(all_passes()[random.below(all_passes().size())], function, oracle);
    }
    for (const std::string_view name : cpu_pipeline()) function = run(find_pass(name), function, oracle);
  }

  /// Prints the counts.
  std::vector<std::string_view> passes_that_never_fired() {
    std::vector<std::string_view> idle;
    for (const Pass& pass : all_passes()) {
      fmt::print("{:28}{:8}\n", pass.name, fired_[pass.name]);
      if (fired_[pass.name] == 0) idle.push_back(pass.name);
    }
    return idle;
  }

 private:
  std::map<std::string_view, int64_t> fired_;
};

TEST_F(PassFuzz, ImperativeFunctions) {
  const bool is_full_run = for_each_seed(250, [&](Random& random) {
    const Function function = random_function(random);
    const auto check = [&] {
      const Oracle oracle(function, random);
      for (const Pass& pass : all_passes()) run(pass, function, oracle);
      run_in_random_order(function, oracle, random);
    };
    explained(check, [&] { return "program:\n" + to_string(function); });
  });
  const std::vector<std::string_view> idle = passes_that_never_fired();
  if (!is_full_run) return;
  // lower-math is not exact, skip-unread and skip-iterations need an input of flags, form-dots one of narrow
  // numbers, sink-lanes a very wide vector and fill-tiles a register tile. emulate-types changes the types of
  // the parameters. Each has tests of its own.
  EXPECT_THAT(idle, testing::IsSubsetOf(concatenated(
                        kPassesForSchedules, {"form-dots", "emulate-types", "lower-math", "skip-unread",
                                              "skip-iterations", "sink-lanes", "fill-tiles"})));
}

TEST_F(PassFuzz, ImperativeFunctionsInNativeCode) {
  for_each_seed(80, [](Random& random) {
    const Function function = random_function(random);
    const Block opaque{.id = next_id(), .name = "whole", .body = function.body};
    const Schedule schedule{ScheduleState(function.with_body(opaque))};
    explained([&] { check_native(schedule, Oracle(function, random), random); },
              [&] { return "program:\n" + to_string(function); });
  });
}

TEST_F(PassFuzz, ScheduledPrograms) {
  Tallies tallies;
  const bool is_full_run = for_each_seed(250, [&](Random& random) {
    Schedule schedule = random_program(random);
    const std::string program = schedule.to_string();
    const auto check = [&] {
      const Oracle oracle(schedule.state().function(), random);
      take_random_steps(schedule, random, tallies, [] {});
      const Function& function = schedule.state().function();
      for (const Pass& pass : all_passes()) run(pass, function, oracle);
      run_in_random_order(function, oracle, random);
    };
    explained(check, [&] { return fmt::format("program:\n{}trace:\n{}", program, schedule.trace()); });
  });
  const std::vector<std::string_view> idle = passes_that_never_fired();
  if (!is_full_run) return;
  EXPECT_FALSE(overlaps(idle, kPassesForSchedules));
}

}  // namespace
}  // namespace kiln::test
