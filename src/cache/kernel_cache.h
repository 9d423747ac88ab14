#pragma once

#include "runtime/disk_cache.h"
#include "targets/code_store.h"

namespace kiln {

/// The code of single kernels, on disk. A model with other weights, other outputs or one more layer then
/// compiles only what is new.
class KernelCache final : public CodeStore {
 public:
  /// `tools` names the builds of Kiln and of the code generator, and the target.
  KernelCache(runtime::DiskCache shelf, std::string tools);

  std::string recall_or(std::string_view source, FunctionRef<std::string()> compile) const override;

 private:
  runtime::DiskCache shelf_;
  std::string tools_;
  bool can_store_;
};

}  // namespace kiln
