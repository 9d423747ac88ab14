#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/kernel_abi.h"
#include "runtime/program.h"
#include "support/os/shared_library.h"

namespace kiln::runtime {

/// A program's code, loaded into this process from memory. That happens only at the first run or in
/// `Model::prepare`, so until then a model for any CPU can be inspected and saved.
class Library {
 public:
  /// Throws if this CPU lacks a feature that the code needs.
  explicit Library(const Program& program);

  /// One for each of the program's kernels.
  std::span<const KernelEntry> entries() const { return entries_; }

 private:
  std::shared_ptr<SharedLibrary> code_;
  std::vector<KernelEntry> entries_;
};

}  // namespace kiln::runtime
