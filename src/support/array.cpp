#include "kiln/array.h"

#include "support/integer.h"
#include "support/limits.h"
#include "support/memory.h"

namespace kiln {
namespace {

int64_t count_elements(DType dtype, const std::vector<int64_t>& shape) {
  if (shape.size() > limits::kRank) {
    fail<UnsupportedError>("an array has rank {}, and the limit is {}", shape.size(), limits::kRank);
  }
  // Even an empty array has strides, which must not overflow.
  int64_t span = size_of(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape [{}] has a negative extent", fmt::join(shape, ", "));
    span = checked_mul(span, std::max<int64_t>(extent, 1));
  }
  return checked_product(shape);
}

}  // namespace

Array::Array(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(count_elements(dtype, shape_)) {
  auto memory = allocate(byte_size());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Array Array::view(DType dtype, std::vector<int64_t> shape, const void* data,
                  std::shared_ptr<const void> owner) {
  Array array;
  array.dtype_ = dtype;
  array.size_ = count_elements(dtype, shape);
  array.shape_ = std::move(shape);
  array.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  array.owner_ = std::move(owner);
  return array;
}

Array Array::cuda_view(int device, DType dtype, std::vector<int64_t> shape, const void* data,
                       std::shared_ptr<const void> owner) {
  Array array = view(dtype, std::move(shape), data, std::move(owner));
  array.cuda_device_ = device;
  return array;
}

}  // namespace kiln
