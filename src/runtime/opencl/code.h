#pragma once

#include <vector>

#include "runtime/backend.h"
#include "runtime/opencl/context.h"

namespace kiln::runtime::opencl {

/// A program's kernels and weights, on the device that KILN_DEVICE chooses.
class Code final : public LoadedCode {
 public:
  explicit Code(const Program& program);

  std::unique_ptr<Backend> make_backend() const override;

  const Program& program() const { return program_; }
  const Context& context() const { return context_; }
  /// The one that holds a kernel.
  cl_program built(uint32_t kernel) const { return built_[built_.size() == 1 ? 0 : kernel].get(); }

  /// Of a Weight slot.
  const Memory& weight(SlotId slot) const { return weights_[slot]; }
  const Memory& constant_image(size_t image) const { return constant_images_[image]; }

 private:
  void build();
  void upload_weights();

  const Program& program_;
  const Context& context_;
  /// One for each kernel, or one for all.
  std::vector<Owned<cl_program>> built_;
  /// Each is a buffer of its own, since together they may pass the device's largest allocation.
  std::vector<Memory> weights_;
  std::vector<Memory> constant_images_;
};

}  // namespace kiln::runtime::opencl
