#pragma once

#include <vector>

#include "runtime/backend.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/device.h"

namespace kiln::runtime::cuda {

inline uint32_t dynamic_shared_bytes(const Kernel& kernel) {
  return kernel.shared_bytes > kMostStaticSharedBytes ? kernel.shared_bytes : 0;
}

/// A program's kernels and weights, on the chosen device.
class Code final : public LoadedCode {
 public:
  /// Throws if this machine cannot run the program.
  explicit Code(const Program& program);

  std::unique_ptr<Backend> make_backend() const override;

  const Program& program() const { return program_; }
  int ordinal() const { return device_.ordinal; }
  CUctx_st* context() const { return context_; }
  CUfunc_st* function(uint32_t kernel) const { return functions_[kernel]; }
  Address weights() const { return weights_.address(); }

 private:
  void load_kernel(const Kernel& kernel, std::span<const int> archs);
  void upload_weights();

  const Program& program_;
  const Device device_;
  CUctx_st* context_ = nullptr;
  std::vector<Owned<CUmod_st>> modules_;
  std::vector<CUfunc_st*> functions_;
  Memory weights_;
};

}  // namespace kiln::runtime::cuda
