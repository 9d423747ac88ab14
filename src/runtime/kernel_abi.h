#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::runtime {

// The contract between generated CPU code and the runtime. It is part of the file format.

/// Runs iterations [begin, end) of a parallel loop. `worker_scratch` belongs to the calling thread.
using Task = void (*)(const void* closure, int64_t begin, int64_t end, std::byte* worker_scratch);

/// Generated code reads these two fields. The runtime may keep more behind them.
struct KernelContext {
  /// Returns when all of [0, count) has run. A task never calls it.
  void (*parallel_for)(const KernelContext* context, Task task, const void* closure, int64_t count);
  /// Shared by the kernel's threads. All scratch memory is aligned to 64 bytes.
  std::byte* scratch;
};

/// `buffers` holds the inputs and then the outputs, each aligned at least to its element size.
using KernelEntry = void (*)(void* const* buffers, const int64_t* dims, const KernelContext* context);

}  // namespace kiln::runtime
