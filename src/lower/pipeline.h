#pragma once

#include <span>
#include <string_view>

#include "ir/stmt.h"

namespace kiln {

struct Pass {
  std::string_view name;
  Function (*run)(const Function&);
  std::string_view summary;
};

std::span<const Pass> all_passes();

/// An error, which lists the passes, if there is none of that name.
const Pass& find_pass(std::string_view name);

/// The names of the passes that take a scheduled function to what a CPU code generator reads, in order.
std::span<const std::string_view> cpu_pipeline();

Function lower_for_cpu(const Function& function);

}  // namespace kiln
