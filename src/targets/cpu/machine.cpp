#include "targets/cpu/machine.h"

#include "support/containers.h"
#include "support/error.h"
#include "targets/target_string.h"

namespace kiln::cpu {
namespace {

using runtime::Architecture;

const Architecture& architecture_named(std::string_view name) {
  const std::vector<Architecture>& all = runtime::architectures();
  const auto found = std::ranges::find(all, name, &Architecture::name);
  if (found == all.end()) {
    fail("'{}' is not an architecture; choose from {}", name, fmt::join(map(all, &Architecture::name), ", "));
  }
  return *found;
}

}  // namespace

Machine parse_machine(std::string_view text) {
  const TargetAttributes attributes(text, {"arch", "l1", "l2"});
  const Architecture& host = runtime::host_architecture();
  Machine target{.arch = architecture_named(attributes.text("arch").value_or(host.name))};
  target.info.name = fmt::format("cpu:arch={}", target.arch.name);
  target.info.vector_bytes = target.arch.vector_bytes;
  target.info.vector_registers = target.arch.vector_registers;

  const auto cache_size = [&](std::string_view name, int64_t otherwise) {
    const auto bytes = attributes.bytes(name, 1024);
    if (bytes) target.info.name += fmt::format(",{}={}", name, *bytes);
    return bytes.value_or(otherwise);
  };
  // This machine's caches say nothing of another family's.
  const auto [l1, l2] = target.arch.family == host.family ? runtime::host_caches() : runtime::Caches{};
  target.info.l1_bytes = cache_size("l1", l1);
  target.info.l2_bytes = cache_size("l2", l2);
  return target;
}

}  // namespace kiln::cpu
