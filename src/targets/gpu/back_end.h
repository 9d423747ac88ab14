#pragma once

#include "targets/gpu/c/dialect.h"
#include "targets/target.h"

namespace kiln::gpu {

/// What the GPU targets share: the rules, and the road from a schedule to launches.
class GpuTarget : public Target {
 public:
  std::vector<int64_t> panel_widths(const Stage& stage) const override;
  int64_t reduction_parts(const Stage& stage) const override;
  std::span<const Rule> rules() const override;
  std::vector<EntryPoint> generate(const Function& function, const std::vector<Expr>& dims,
                                   CodeForm form) const override;

 protected:
  virtual bool has_half_arithmetic() const { return false; }
  /// Whether shared buffers that are never alive together may take the same bytes.
  virtual bool overlays_shared() const { return false; }
  /// How many arguments of eight bytes one launch may take.
  virtual size_t most_arguments() const = 0;
  /// Gives the entry point its code, in any form but `Lowered`.
  virtual void write_code(const GpuKernel& kernel, const std::vector<Expr>& dims, CodeForm form,
                          EntryPoint& entry) const = 0;

  static Array to_array(std::string_view code);
};

}  // namespace kiln::gpu
