#pragma once

#include "ir/expr.h"

namespace kiln {

/// The place of a tensor that has no memory of its own, but lies within that of `base`.
struct Storage {
  Buffer base;
  Strides strides;
};

/// Records which tensors lie in the memory of others. A tensor that is not in it is dense, and has memory to
/// itself. A kernel is passed the base and has the strides in its parameter's declaration, so rules see the
/// true addresses and the runtime knows nothing of sharing.
class StorageTable {
 public:
  void place(const Buffer& tensor, Storage storage) { entries_.insert_or_assign(tensor, std::move(storage)); }
  void erase(const Buffer& tensor) { entries_.erase(tensor); }
  void merge(StorageTable other) { entries_.merge(other.entries_); }

  bool contains(const Buffer& tensor) const { return entries_.contains(tensor); }
  /// A tensor with memory of its own is its own base.
  Storage of(const Buffer& tensor) const;
  /// The tensor as a kernel must see it: with its strides, unless it is dense from the start of its base.
  Buffer as_stored(const Buffer& tensor) const;
  /// The tensor that owns its memory. The base of a nested graph's tensor may itself have a base in the graph
  /// around it.
  Buffer owner_of(Buffer tensor) const;

 private:
  BufferMap<Storage> entries_;
};

/// Whether they describe a row-major tensor at offset 0.
bool is_dense(const Strides& strides, const Shape& shape);

}  // namespace kiln
