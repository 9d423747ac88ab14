#pragma once

#include <system_error>

namespace kiln {

/// What to call around a fork, on the thread that forks.
struct ForkHooks {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

/// Adds hooks to every later fork, whoever makes it. Returns `std::errc()` unless that fails.
std::errc on_fork(const ForkHooks& hooks);

}  // namespace kiln
