#include "tests/lower/checked_passes.h"

#include "ir/printer.h"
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

}  // namespace kiln::test
