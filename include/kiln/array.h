#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

/// Dense, row-major data, in host memory unless it says otherwise. Copies share the data.
class Array {
 public:
  Array() = default;

  /// Allocates memory that is aligned to 64 bytes and not initialised.
  Array(DType dtype, std::vector<int64_t> shape);

  /// Refers to `data` without copying it. `owner`, if given, is held as long as the array is.
  static Array view(DType dtype, std::vector<int64_t> shape, const void* data,
                    std::shared_ptr<const void> owner = nullptr);

  /// The same for memory on a CUDA device, which only a model on that device can read.
  static Array cuda_view(int device, DType dtype, std::vector<int64_t> shape, const void* data,
                         std::shared_ptr<const void> owner = nullptr);

  std::optional<int> cuda_device() const { return cuda_device_; }
  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype_); }
  std::byte* data() const { return data_; }

  /// The elements as `T`, which must be the C++ type of `dtype()`.
  template <typename T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(size_)};
  }

 private:
  DType dtype_ = DType::F32;
  std::vector<int64_t> shape_;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::optional<int> cuda_device_;
};

}  // namespace kiln
