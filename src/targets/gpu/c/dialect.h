// Prints lowered GPU kernels as C. One printer serves OpenCL and CUDA, and asks a `Dialect` for whatever they
// spell differently.
#pragma once

#include <string>
#include <vector>

#include "lower/gpu/pipeline.h"

namespace kiln::gpu {

/// Elements that lie side by side in a buffer.
struct Place {
  const Buffer& buffer;
  std::string name;
  std::string index;
  int lanes = 1;
  /// Whether the address is a multiple of the elements' size, or of 16 bytes.
  bool is_aligned = true;
};

struct SharedArray {
  DType dtype;
  std::string name;
  int64_t size;
  /// In bytes.
  int64_t offset;
};

/// Where OpenCL C and CUDA C differ. Operands are given as text that needs no parentheses. One dialect serves
/// one kernel, and keeps the definitions that its text needs.
class Dialect {
 public:
  virtual ~Dialect() = default;

  /// Of a value. Vectors have 2, 4, 8 or 16 lanes, and are not of booleans.
  virtual std::string type(Type type) = 0;
  virtual std::string vector(Type type, const std::vector<std::string>& lanes) = 0;
  virtual std::string splat(Type type, const std::string& value) = 0;
  virtual std::string lane(const std::string& vector, int lane) = 0;
  /// Whether operators and math functions take vectors of floats.
  virtual bool has_vector_arithmetic() const = 0;
  virtual std::string long_suffix() const = 0;
  virtual std::string half_constant(const std::string& as_float, uint16_t bits) = 0;
  virtual std::string special_float(bool is_nan) = 0;

  virtual std::string math(std::string_view name, DType dtype) const = 0;
  /// Between float types. `is_stored` says that the result goes straight to memory, which rounds it.
  virtual std::string convert(Type to, DType from, const std::string& value, bool is_stored) = 0;
  virtual std::string bitcast(DType to, DType from, const std::string& value) = 0;

  virtual bool has_unaligned_vectors() const = 0;
  virtual std::string load(const Place& place) = 0;
  virtual std::string store(const Place& place, const std::string& value) = 0;
  virtual std::string read_texel(const Buffer& texture, const std::string& name, const std::string& x,
                                 const std::string& y);
  virtual std::string write_texel(const Buffer& texture, const std::string& name, const std::string& x,
                                  const std::string& y, const std::string& value);
  /// Starts a copy of 16 bytes, or of zeros where `is_inside` is false.
  virtual std::string copy_async(const Place& to, const Place& from, const std::string& is_inside);
  virtual std::string await_copies(int64_t lag);
  /// An operation of a whole warp. The type is that of its first operand.
  virtual std::string collective(Op op, Type type, const std::vector<std::string>& operands);
  /// The sum of the products of two vectors of four bytes, of which the second is signed.
  virtual std::string dot(DType left, const std::string& a, const std::string& b);

  virtual std::string parameter(const Buffer& buffer, const std::string& name, bool is_written) = 0;
  virtual std::string head(const GpuKernel& kernel) const = 0;
  virtual std::vector<std::string> declare(const std::vector<SharedArray>& arrays) = 0;
  virtual std::string index_along(ThreadAxis axis) const = 0;
  virtual std::string barrier(const Function& kernel) = 0;

  /// Defines a function that returns `value`, and gives back its name.
  std::string define(const std::string& result, const std::string& name, const std::string& parameters,
                     const std::string& value);
  const std::vector<std::string>& definitions() const { return definitions_; }

 protected:
  virtual std::string_view function_qualifier() const = 0;
  void need(std::string_view definition);

 private:
  std::vector<std::string> definitions_;
};

/// The text of a kernel, and the definitions that must come before it.
struct KernelSource {
  std::vector<std::string> definitions;
  std::string kernel;
};

/// The kernel takes its inputs, its outputs, and then `dims`.
KernelSource print_kernel(const GpuKernel& kernel, const std::vector<Expr>& dims, Dialect& dialect);

/// One translation unit, with each definition once.
std::string join_sources(const std::vector<KernelSource>& sources);

}  // namespace kiln::gpu
