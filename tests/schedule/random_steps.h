#pragma once

#include <functional>
#include <map>
#include <string>

#include "kiln/schedule.h"
#include "tests/ir/fuzzing.h"

namespace kiln::test {

struct Tally {
  int64_t tried = 0;
  int64_t accepted = 0;
};
/// By the name of the primitive.
using Tallies = std::map<std::string, Tally>;

/// Tries random steps on the schedule, and calls `on_accepted` after each that is. It throws if a step
/// fails with anything but a ScheduleError that has a hint, or if a refusal changes the schedule.
void take_random_steps(Schedule& schedule, Random& random, Tallies& tallies,
                       const std::function<void()>& on_accepted);

}  // namespace kiln::test
