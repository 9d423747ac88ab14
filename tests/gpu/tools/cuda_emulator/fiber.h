#pragma once

#include <cstddef>

namespace emu {

/// Where a suspended fiber, or the code that resumed one, will go on.
struct Context {
  void* stack_pointer = nullptr;
};

/// Suspends the caller in `from`. Unlike swapcontext, it makes no system call.
extern "C" void emu_switch(Context* from, const Context* to);

/// A stack with a guard page below it.
class Stack {
 public:
  /// Stacks of different `position` end in different cache sets.
  explicit Stack(size_t position);
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack();

  /// A context that calls `entry`, which must not return.
  Context start(void (*entry)()) const;

 private:
  std::byte* memory_;
  std::byte* top_;
};

}  // namespace emu
