#pragma once

#include <string>
#include <string_view>

#include "support/function_ref.h"

namespace kiln {

/// Keeps what LLVM or NVRTC has made of a kernel's source. Several threads may use it at once.
class CodeStore {
 public:
  virtual ~CodeStore() = default;

  /// The code that `compile` gives for this source, on this target.
  virtual std::string recall_or(std::string_view source, FunctionRef<std::string()> compile) const = 0;
};

}  // namespace kiln
