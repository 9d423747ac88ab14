// What a kernel that was compiled for the host shares with the driver that runs it.
// Every kernel includes this, so it includes nothing.
#pragma once

namespace emu {

inline constexpr int kWarpSize = 32;

struct Index {
  unsigned x, y, z;
};

/// What threads can only do together.
enum class Collective : unsigned char { Barrier, Shuffle, LoadMatrix, LoadMatrixTransposed, Mma };

// One lane's operands and results.

struct Shuffle {
  unsigned long long value;
  int source;
  unsigned long long result;
};

struct LoadMatrix {
  const void* row;
  _Float16 result[8];
};

struct Mma {
  /// The type of `a`. With bytes, `b` is signed and `c` is integers.
  enum class Factors : unsigned char { Half, Bfloat, Unsigned, Signed };

  unsigned a[4];
  unsigned b[2];
  unsigned c[4];
  Factors factors;
};

enum class Misuse : unsigned char { Misaligned, OutsideArray, PartialMask };

/// What a thread may ask of the driver. `line` is in the kernel's source.
struct Services {
  /// Returns once all the threads that take part have joined, and the results are in `operands`.
  void (*join)(Collective collective, void* operands, int line);
  /// Zeros stand in for a null `from`.
  void (*copy_async)(void* to, const void* from, int line);
  void (*await_copies)(int lag);
  /// Does not return.
  void (*report)(Misuse misuse, int line);
};

/// The variables of one loaded copy of a kernel, which the driver sets.
struct Registers {
  Index thread, block, block_size, grid_size;
  const Services* services;
};

/// A module exports one of these, as `emu_kernel`.
struct Kernel {
  const char* name;
  const char* source_path;
  /// A letter for each: 'p' for a pointer, 'i' for a 64-bit integer.
  const char* parameters;
  unsigned max_threads;
  /// What each launch must ask for.
  unsigned dynamic_shared_bytes;
  void (*run_thread)(const unsigned long long* arguments);
  Registers* registers;
  char* shared_begin;
  char* shared_end;
};

}  // namespace emu
