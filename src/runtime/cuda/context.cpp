#include "runtime/cuda/context.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/blocks.h"
#include "support/error.h"

namespace kiln::runtime::cuda {
namespace {

/// cuMemFree usually waits for the device, but does not promise to.
Status wait_and_free(void* data) {
  driver().context_synchronize.unchecked();
  return driver().memory_free.unchecked(reinterpret_cast<Address>(data));
}

[[noreturn]] void out_of_memory(int64_t bytes, std::string_view purpose) {
  size_t free = 0;
  size_t total = 0;
  driver().memory_get_info(&free, &total);
  const auto megabytes = [](auto count) { return static_cast<double>(count) / 1e6; };
  fail("the CUDA device has too little memory for {}: {:.1f} MB are needed, and {:.1f} of {:.1f} MB are free",
       purpose, megabytes(bytes), megabytes(free), megabytes(total));
}

}  // namespace

CUctx_st* primary_context(int ordinal) {
  static std::mutex mutex;
  static std::map<int, CUctx_st*> contexts;
  const std::scoped_lock lock(mutex);
  if (!contexts.contains(ordinal)) {
    int device = 0;
    driver().device_get(&device, ordinal);
    CUctx_st* context = nullptr;
    driver().primary_context_retain(&context, device);
    contexts[ordinal] = context;
  }
  return contexts[ordinal];
}

ContextScope::ContextScope(CUctx_st* context) { driver().context_push(context); }

ContextScope::~ContextScope() {
  CUctx_st* popped = nullptr;
  driver().context_pop.unchecked(&popped);
}

Owned<CUstream_st> create_stream(CUctx_st* context) {
  return create(context, driver().stream_create, driver().stream_destroy, kStreamNonBlocking);
}

Owned<CUevent_st> create_event(CUctx_st* context, unsigned flags) {
  return create(context, driver().event_create, driver().event_destroy, flags);
}

Memory::Memory(CUctx_st* context, int64_t bytes, std::string_view purpose) : bytes_(bytes) {
  Address address = 0;
  // The driver refuses to allocate nothing.
  const Status status = driver().memory_allocate.unchecked(&address, std::max<int64_t>(bytes, 1));
  if (status == Status::OutOfMemory) out_of_memory(bytes, purpose);
  check(status, driver().memory_allocate.name);
  data_ = {reinterpret_cast<void*>(address), {context, wait_and_free}};
}

Address Memory::reserve(CUctx_st* context, int64_t bytes, std::string_view purpose) {
  if (!holds(bytes)) {
    data_.reset();  // The old block goes first, so that the two are never held at once.
    *this = Memory(context, with_headroom(bytes, bytes_), purpose);
  }
  return address();
}

}  // namespace kiln::runtime::cuda
