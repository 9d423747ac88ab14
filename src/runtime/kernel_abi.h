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

/// A function of the system's, such as powf, whose address the runtime fills in. The code names no library
/// and leaves no symbol to the system's loader, since the libraries' names differ between Linux and Android.
struct Import {
  const char* name;
  void* address;
};

/// The symbol of an array of `Import`s that ends with a null name. Code that needs none does not have it.
inline constexpr const char* kImports = "kiln.imports";

}  // namespace kiln::runtime
