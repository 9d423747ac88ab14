#pragma once

#include <set>
#include <string>

#include "ir/stmt.h"

namespace kiln::gpu {

/// Whether C has a type for the vector.
bool is_vector_type(Type type);

/// One lane of a vector of indices.
Expr lane_of(const Expr& index, int lane);
/// The first lane of an index whose others follow it one by one; else nothing.
Expr dense_base(const Expr& index);
/// Whether a load of a texture is of one whole texel.
bool is_texel(const Expr& load);

/// What a kernel's text calls things, and what is known of them.
class Symbols {
 public:
  explicit Symbols(const Function& kernel);

  /// Like `wanted`, but a plain identifier that nothing else has. Names from a model are any text at all.
  std::string fresh(std::string_view wanted);
  const std::string& of(const Buffer& buffer);
  /// A vector that is kept lane by lane has a name for each.
  const std::vector<std::string>& define(const Expr& var, bool is_by_lanes = false);
  const std::vector<std::string>& of(const Expr& var) const { return variables_.at(var); }

  /// Whether the value depends on memory, and so is not an index that is known to fit its type.
  bool is_data(const Expr& value) const;
  bool is_multiple(const Expr& index, int64_t factor) const;
  /// A local buffer is an array of vectors of this many lanes.
  int lanes_of(const Buffer& local) const {
    return local_lanes_.contains(local) ? local_lanes_.at(local) : 1;
  }

 private:
  /// The greatest power of two that is sure to divide it.
  int64_t alignment_of(const Expr& index) const;

  std::set<std::string> taken_;
  BufferMap<std::string> buffers_;
  ExprMap<std::vector<std::string>> variables_;
  ExprMap<int64_t> alignments_;
  ExprMap<bool> data_;
  BufferMap<int> local_lanes_;
};

}  // namespace kiln::gpu
