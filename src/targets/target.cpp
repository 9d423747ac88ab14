#include "targets/target.h"

#include "runtime/backend.h"
#include "support/error.h"

namespace kiln {

std::unique_ptr<Target> make_target(std::string_view text, Precision precision) {
  const std::string_view kind = runtime::target_kind(text);
  if (kind == "cpu") return make_cpu_target(text);
  if (kind == "opencl" || kind == "adreno") return make_opencl_target(text, precision);
  if (kind == "cuda") return make_cuda_target(text);
  fail("'{}' is not a target; use cpu, cuda, opencl or adreno, as in cpu:arch=x86-64-v3", text);
}

TargetInfo describe_target(std::string_view target) { return make_target(target)->info(); }

}  // namespace kiln
