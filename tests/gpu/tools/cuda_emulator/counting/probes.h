// Makes a kernel report its loops, accesses, barriers and waits. `instrument` includes it between the prelude
// and the kernel, so its macros change only the kernel.
#pragma once

#include "event.h"

extern "C" __attribute__((visibility("default"))) emu::Probe emu_probe;

/// Each loop declares a variable of this name, which hides the one of the loop around it.
static constexpr emu::Loop emu_loop;

namespace emu {

inline Loop enter(const Loop& outer, int id, int line) {
  const unsigned long long mixed = (outer.turns + id) * 0x9e3779b97f4a7c15;
  return {&outer, id, line, mixed ^ (mixed >> 29)};
}

struct Site {
  int id;
  int line;
  const Loop& loop;

  void note(Action action, const void* address = nullptr, int bytes = 0) const {
    if (emu_probe.note != nullptr) emu_probe.note({action, id, line, &loop, address, bytes});
  }

  template <typename T>
  T* access(Action action, T* address) const {
    // What lies on the fiber's stack stands for registers. No allocation comes this close to a stack.
    constexpr long kReach = 1 << 20;
    const long distance = (const char*)address - (const char*)__builtin_frame_address(0);
    if (distance < -kReach || distance > kReach || is_shared(address)) note(action, address, sizeof(T));
    return address;
  }

  template <typename T>
  T* matrix_row(T* row) const {
    note(Action::MatrixRow, row, 16);
    return row;
  }

  static bool is_shared(const void* address) {
    return address >= __start_emu_shared && address < __stop_emu_shared;
  }
};

}  // namespace emu

#define EMU_SITE (emu::Site{__COUNTER__, __LINE__, emu_loop})

#define EMU_READ(...) (*EMU_SITE.access(emu::Action::Read, &(__VA_ARGS__)))
#define EMU_WRITE(...) (*EMU_SITE.access(emu::Action::Write, &(__VA_ARGS__)))
#define EMU_UPDATE(...) EMU_WRITE(EMU_READ(__VA_ARGS__))
#define EMU_MATRIX_ROW(...) EMU_SITE.matrix_row(__VA_ARGS__)

#define __syncthreads() (EMU_SITE.note(emu::Action::Barrier), __syncthreads())
#define kiln_await_copies(...) (kiln_await_copies(__VA_ARGS__), EMU_SITE.note(emu::Action::Wait))
#define kiln_copy_async                                                    \
  [&](void* emu_to, const void* emu_from, bool emu_is_inside) {            \
    EMU_SITE.note(emu::Action::CopyTo, emu_to, 16);                        \
    if (emu_is_inside) EMU_SITE.note(emu::Action::CopyFrom, emu_from, 16); \
    kiln_copy_async(emu_to, emu_from, emu_is_inside);                      \
  }

// `if (STATEMENT; false) {} else` runs a statement ahead of whatever follows, and needs no closing brace.
// clang-format off
#define EMU_LOOP(...)                                                                         \
  if (const emu::Loop& emu_outer = emu_loop; false) {} else                                   \
  if (emu::Loop emu_loop = emu::enter(emu_outer, __COUNTER__ + 1, __LINE__); false) {} else   \
  __VA_ARGS__ if (++emu_loop.turns; false) {} else
// clang-format on

#pragma clang diagnostic ignored "-Wkeyword-macro"
#define for(...) EMU_LOOP(for (__VA_ARGS__))
#define while(...) EMU_LOOP(while (__VA_ARGS__))
