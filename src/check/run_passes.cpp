#include "check/run_passes.h"

#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "lower/gpu/pipeline.h"
#include "lower/pipeline.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {

std::string run_passes(std::string_view text, std::string_view source,
                       const std::vector<std::string>& names) {
  const auto passes = map(names, find_any_pass);
  std::vector<Function> functions = parse_functions(text, source);
  for (Function& function : functions) {
    for (const AnyPass& pass : passes) {
      try {
        function = pass.run(function, {});
        if (const auto fault = find_fault(function)) {
          fail<InternalError>("internal error: it left {}", fault->message());
        }
      } catch (const Error&) {
        rethrow_with_context(fmt::format("{}: function '{}': pass '{}'", source, function.name, pass.name));
      }
    }
  }
  return fmt::format(
      "{}", fmt::join(map(functions, [](const Function& function) { return to_string(function); }), "\n"));
}

std::vector<PassDescription> describe_passes() {
  const auto describe = [](const auto& pass) { return PassDescription{pass.name, pass.summary}; };
  return concatenated(map(all_passes(), describe), map(gpu_passes(), describe));
}

}  // namespace kiln
