// A device's context, and what lives in it.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <string_view>

#include "runtime/cuda/driver.h"

namespace kiln::runtime::cuda {

/// The context that Kiln shares with every other library in the process. It is kept until the process ends.
CUctx_st* primary_context(int ordinal);

/// Makes a context current on this thread, and afterwards gives the thread its own back.
///
/// Meanwhile the thread may wait and allocate although another is capturing a graph. By default the driver
/// refuses that, and spoils the capture.
class ContextScope {
 public:
  explicit ContextScope(CUctx_st* context);
  /// For destructors, which ask `is_entered`.
  ContextScope(CUctx_st* context, std::nothrow_t /*tag*/) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  bool is_entered() const { return pushing_ == Status::Success; }

 private:
  CaptureMode other_mode_ = CaptureMode::Relaxed;
  const Status pushing_;
  const Status relaxing_;
};

/// Destroys a handle, on any thread. That fails only where the context is already lost, through a fault that
/// a checked call has reported or will, or because the process is ending.
template <typename Object>
struct Release {
  void operator()(Object* object) const {
    const ContextScope scope(context, std::nothrow);
    if (scope.is_entered()) destroy(object);
  }

  CUctx_st* context = nullptr;
  Status (*destroy)(Object*) = nullptr;
};

template <typename Object>
using Owned = std::unique_ptr<Object, Release<Object>>;

/// The handle that `make` leaves in its first argument. `context` must be current.
template <typename Object, typename... Parameters, typename... Arguments>
Owned<Object> create(CUctx_st* context, const Call<Object**, Parameters...>& make,
                     const Call<Object*>& destroy, Arguments... arguments) {
  Object* object = nullptr;
  make(&object, arguments...);
  return {object, {context, destroy.unchecked}};
}

// These need `context` to be current.

/// It does not wait for the legacy stream.
Owned<CUstream_st> create_stream(CUctx_st* context);
Owned<CUevent_st> create_event(CUctx_st* context, unsigned flags);

/// Device memory. Whoever releases it must first wait for the work that uses it, as cuMemFree need not.
class Memory {
 public:
  Memory() = default;
  /// `purpose`, such as "the weights", is for the error if there is too little.
  Memory(CUctx_st* context, int64_t bytes, std::string_view purpose);

  Address address() const { return reinterpret_cast<Address>(data_.get()); }
  /// The address as an Array holds it.
  const void* data() const { return data_.get(); }
  int64_t bytes() const { return bytes_; }
  bool holds(int64_t bytes) const { return data_ != nullptr && bytes <= bytes_; }

 private:
  Owned<void> data_;
  int64_t bytes_ = 0;
};

/// Page-locked host memory. The device copies it in the order of a stream, while the host goes on.
class PinnedMemory {
 public:
  PinnedMemory() = default;
  PinnedMemory(CUctx_st* context, int64_t bytes, std::string_view purpose);

  std::byte* data() const { return static_cast<std::byte*>(data_.get()); }
  int64_t bytes() const { return bytes_; }
  bool holds(int64_t bytes) const { return data_ != nullptr && bytes <= bytes_; }

 private:
  Owned<void> data_;
  int64_t bytes_ = 0;
};

}  // namespace kiln::runtime::cuda
