#include "targets/cpu/machine.h"

#include <ranges>
#include "support/containers.h"
#include "support/error.h"
#include "targets/cpu/dots.h"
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

/// The names in "a+b", in the order of their table, so that one machine has one name.
std::vector<std::string> parse_extensions(std::string_view text, const Architecture& arch) {
  std::vector<std::string> names;
  for (const auto part : std::views::split(text, '+')) names.emplace_back(part.begin(), part.end());
  const auto suits = [&](const runtime::Extension& extension) { return runtime::is_within(extension, arch); };
  const std::vector<std::string> known = map(
      filter(runtime::kExtensions, suits), [](const auto& extension) { return std::string(extension.name); });
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    if (known.empty()) fail("'{}' is not a feature of {}, which takes none", name, arch.name);
    fail("'{}' is not a feature of {}; choose from {}", name, arch.name, fmt::join(known, ", "));
  }
  for (const auto& [name, base, companion] : runtime::kExtensions) {
    if (contains(names, name) && !companion.empty() && !contains(names, companion)) {
      fail("the feature {} needs {} too", name, companion);
    }
  }
  return filter(known, [&](const std::string& name) { return contains(names, name); });
}

}  // namespace

Machine parse_machine(std::string_view text) {
  const TargetAttributes attributes(text, {"arch", "features", "l1", "l2"});
  const Architecture& host = runtime::host_architecture();
  Machine target{.arch = architecture_named(attributes.text("arch").value_or(host.name))};
  if (const auto features = attributes.text("features")) {
    target.extensions = parse_extensions(*features, target.arch);
  } else if (!attributes.text("arch")) {
    target.extensions = runtime::host_extensions();
  }
  target.info.name = runtime::cpu_target(target.arch, target.extensions);
  target.info.dot_instructions = dot_instructions(target);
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
