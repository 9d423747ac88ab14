#include "onnx/sparse.h"

#include <cstring>

#include "ir/scalar.h"
#include "support/error.h"
#include "support/limits.h"

namespace kiln::onnx {

Array densify(const std::vector<int64_t>& shape, const Array& values, const Array& indices) {
  const Array layout = Array::view(values.dtype(), shape, nullptr);
  const int64_t limit = limits::folded_bytes(static_cast<int64_t>(values.byte_size()));
  if (std::cmp_greater(layout.byte_size(), limit)) {
    fail<UnsupportedError>("a sparse tensor takes {} bytes once it is dense, and the limit is {}",
                           layout.byte_size(), limit);
  }
  const std::vector<int64_t> extents = indices.shape().size() == 2 ? shape : std::vector{layout.size()};
  if (!is_integer(indices.dtype()) || indices.size() != values.size() * std::ssize(extents)) {
    fail("a sparse tensor of rank {} has {} values, which its indices, {} [{}], do not fit", shape.size(),
         values.size(), to_string(indices.dtype()), fmt::join(indices.shape(), ", "));
  }

  Array dense(values.dtype(), shape);
  std::memset(dense.data(), 0, dense.byte_size());
  const int64_t size = size_of(values.dtype());
  const std::byte* next_index = indices.data();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = read_scalar(indices.dtype(), next_index).bits;
      if (index < 0 || index >= extent)
        fail("the sparse index {} is outside the range 0 to {}", index, extent - 1);
      position = position * extent + index;
      next_index += size_of(indices.dtype());
    }
    std::memcpy(dense.data() + position * size, values.data() + i * size, size);
  }
  return dense;
}

}  // namespace kiln::onnx
