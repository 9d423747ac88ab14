// What a kernel that was built for counting tells the driver. Kernels include this, so it includes nothing.
#pragma once

namespace emu {

/// One thread's place in a loop of the source. The kernel's body is the outermost, with the id 0.
struct Loop {
  const Loop* outer = nullptr;
  int id = 0;
  int line = 0;
  /// A hash of how many turns it and the loops around it have taken. Lanes that reach one site with the same
  /// `turns` make one request, whichever other turns each has been masked off in.
  unsigned long long turns = 0;
};

enum class Action : unsigned char { Read, Write, CopyFrom, CopyTo, MatrixRow, Barrier, Wait };

struct Event {
  Action action;
  /// Tells apart the places in the source that cause events.
  int site;
  int line;
  const Loop* loop;
  const void* address;
  int bytes;
};

/// A kernel that was built for counting exports one of these, as `emu_probe`.
struct Probe {
  /// Null while a block is not counted.
  void (*note)(const Event& event);
  /// Whether it writes int64, which later kernels may take for indices or sizes.
  bool writes_indices;
};

}  // namespace emu
