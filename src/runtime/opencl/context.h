#pragma once

#include <cstdint>

#include "kiln/dtype.h"
#include "runtime/opencl/device.h"

namespace kiln::runtime::opencl {

/// A buffer or an image.
struct Memory {
  Owned<cl_mem> handle;
  /// Identifies the memory. A driver may reuse a handle, but a serial is never used twice.
  int64_t serial = 0;
};

/// A device, ready for work. Any thread may use it. None of its memory is empty, as OpenCL forbids that: an
/// empty tensor gets a little.
class Context {
 public:
  /// The one that every model on the device shares. It lasts as long as the process.
  static const Context& of(const Device& device);

  const Device& device() const { return device_; }
  cl_context handle() const { return handle_; }

  /// Read-only if `contents` are given. `purpose`, such as "the arena", is for errors.
  Memory make_buffer(std::string_view purpose, int64_t bytes, const std::byte* contents = nullptr) const;
  /// `with_headroom`, as far as the device allows.
  int64_t room_for(int64_t bytes, int64_t capacity) const;
  /// `bytes` is not zero.
  Memory make_sub_buffer(const Memory& whole, int64_t offset, int64_t bytes) const;
  Memory make_image(DType dtype, int64_t width, int64_t height, const std::byte* contents = nullptr) const;

  Owned<cl_command_queue> make_queue(bool is_timed) const;

 private:
  explicit Context(const Device& device);

  const Device& device_;
  cl_context handle_ = nullptr;
};

}  // namespace kiln::runtime::opencl
