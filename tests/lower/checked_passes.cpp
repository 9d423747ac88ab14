#include "tests/lower/checked_passes.h"

#include "ir/printer.h"
#include "kiln/compile.h"
#include "lower/pipeline.h"
#include "support/error.h"

namespace kiln::test {

Function run_checked(std::string_view pass, const Function& function, const Oracle& oracle) {
  const std::string before = to_string(function);
  Function result;
  try {
    result = find_pass(pass).run(function);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("{} fails on\n{}", pass, before));
  }
  const std::string after = to_string(result);
  explained([&] { after == before ? void() : oracle.check(result); },
            [&] { return fmt::format("after {}, which turns\n{}into\n{}", pass, before, after); });
  return result;
}

void check_pipeline(Function function, const Oracle& oracle) {
  for (const std::string_view pass : cpu_pipeline()) function = run_checked(pass, function, oracle);
}

void check_native(const Schedule& schedule, const Oracle& oracle, Random& random) {
  const std::string target = random.pick({"cpu", "cpu", "cpu:arch=x86-64-v3", "cpu:arch=x86-64"});
  const auto run = [&] {
    const Model model = build(schedule, {.target = target, .threads = 2});
    Feeds feeds;
    for (size_t i = 0; i < oracle.inputs().size(); ++i) feeds[model.inputs().at(i).name] = oracle.inputs()[i];
    oracle.check(model.run(feeds));
  };
  explained(run, [&] { return "in native code for " + target; });
}

}  // namespace kiln::test
