#include "runtime/cuda/context.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "support/error.h"
#include "support/integer.h"

namespace kiln::runtime::cuda {
namespace {

Status free_memory(void* data) { return driver().memory_free.unchecked(reinterpret_cast<Address>(data)); }

double megabytes(auto bytes) { return static_cast<double>(bytes) / 1e6; }

[[noreturn]] void out_of_memory(int64_t bytes, std::string_view purpose) {
  size_t free = 0;
  size_t total = 0;
  driver().memory_get_info(&free, &total);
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

ContextScope::ContextScope(CUctx_st* context, std::nothrow_t /*tag*/) noexcept
    : pushing_(driver().context_push.unchecked(context)),
      relaxing_(driver().exchange_capture_mode.unchecked(&other_mode_)) {}

// Since it delegates, the destructor runs if this throws.
ContextScope::ContextScope(CUctx_st* context) : ContextScope(context, std::nothrow) {
  check(pushing_, driver().context_push.name);
  check(relaxing_, driver().exchange_capture_mode.name);
}

ContextScope::~ContextScope() {
  if (relaxing_ == Status::Success) driver().exchange_capture_mode.unchecked(&other_mode_);
  CUctx_st* popped = nullptr;
  if (is_entered()) driver().context_pop.unchecked(&popped);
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
  data_ = {reinterpret_cast<void*>(address), {context, free_memory}};
}

PinnedMemory::PinnedMemory(CUctx_st* context, int64_t bytes, std::string_view purpose) {
  // Only whole pages can be pinned.
  constexpr int64_t kPage = 4096;
  bytes_ = round_up(std::max<int64_t>(bytes, 1), kPage);
  void* data = nullptr;
  const Status status = driver().pinned_allocate.unchecked(&data, bytes_, 0);
  if (status == Status::OutOfMemory) {
    fail("the host has too little memory that CUDA can pin for {}: {:.1f} MB are needed", purpose,
         megabytes(bytes_));
  }
  check(status, driver().pinned_allocate.name);
  data_ = {data, {context, driver().pinned_free.unchecked}};
}

}  // namespace kiln::runtime::cuda
