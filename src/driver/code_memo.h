#pragma once

#include <map>
#include <mutex>

#include "plan/plan.h"
#include "targets/target.h"

namespace kiln {

/// Remembers the code of compiled kernels, so that each round of tuning generates code only for the kernels
/// that it changes. It serves one model on one target.
class CodeMemo {
 public:
  /// The result of `generate`, or what that gave for an equal kernel, which `kernel` then becomes. Any thread
  /// may call it.
  std::vector<EntryPoint> recall_or(Kernel& kernel, FunctionRef<std::vector<EntryPoint>()> generate);

 private:
  /// The entry points are in terms of this function's buffers and dimensions.
  struct Entry {
    Function function;
    std::vector<Expr> dims;
    std::vector<EntryPoint> code;
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace kiln
