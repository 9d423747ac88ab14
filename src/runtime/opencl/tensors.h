#pragma once

#include <array>
#include <vector>

#include "runtime/opencl/code.h"

namespace kiln::runtime::opencl {

/// The device memory of one executor. Buffers only grow. A sub-buffer of the arena or an image of the pool
/// is made when a launch first needs it, and kept while its size stays the same.
class Tensors {
 public:
  explicit Tensors(const Code& code);

  void reserve_arena(int64_t bytes);
  void reserve_slot(SlotId slot, int64_t bytes);
  void reserve_output(size_t port, int64_t bytes);
  cl_mem reserve_input(size_t port, int64_t bytes);

  const Memory& of(const Run& run, SlotId id);
  cl_mem output(size_t port) const { return outputs_[port].memory.handle.get(); }

 private:
  struct Buffer {
    Memory memory;
    int64_t capacity = -1;
  };
  struct Piece {
    Memory memory;
    /// An offset and a length, or a width and a height.
    std::array<int64_t, 2> place = {};
  };

  void reserve(Buffer& buffer, std::string_view purpose, int64_t bytes) const;
  const Memory& in_arena(const Run& run, SlotId id);
  const Memory& image(const Run& run, size_t index);

  const Code& code_;
  Buffer arena_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
  std::vector<Buffer> allocated_;
  std::vector<Piece> arena_parts_;
  std::vector<Piece> images_;
};

}  // namespace kiln::runtime::opencl
