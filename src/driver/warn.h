#pragma once

#include <cstdio>

#include "kiln/compile.h"
#include "support/text.h"

namespace kiln {

inline void warn(const CompileOptions& options, const std::string& warning) {
  if (options.warn) return options.warn(warning);
  std::fprintf(stderr, "warning: %s\n", printable(warning, Newlines::Keep).c_str());
}

}  // namespace kiln
