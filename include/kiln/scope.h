#pragma once

#include <cstdint>
#include <string_view>

namespace kiln {

/// Where a buffer lives. A CPU has one kind of memory, and keeps small buffers of any scope on the stack.
enum class Scope : uint8_t {
  Global,
  Shared,
  Local,
  /// The first index is a thread along x. Each thread keeps its part in registers, and the others of its
  /// warp may read it.
  Warp,
  // Images, for buffers whose last extent is 4. Each says where the other dimensions are cut into a height
  // and a width: before the last of them, before the last two, or after the first.
  TextureActivation,
  TextureNhwc,
  TextureWeight,
};

/// What a loop can be bound to on a GPU. A CPU runs a bound loop serially.
enum class ThreadAxis : uint8_t {
  BlockX,
  BlockY,
  BlockZ,
  ThreadX,
  ThreadY,
  ThreadZ,
  VirtualX,
  VirtualY,
  VirtualZ,
};

/// "global", "shared", "local", "warp", "texture_activation", "texture_nhwc" and "texture_weight".
std::string_view to_string(Scope scope);
Scope parse_scope(std::string_view name);

/// "blockIdx.x", "threadIdx.x", "vthread.x", and the same for y and z.
std::string_view to_string(ThreadAxis axis);
ThreadAxis parse_thread_axis(std::string_view name);

}  // namespace kiln
