// What is counted of a launch, and its line of JSON. An extra barrier or a bank conflict changes no result,
// so only a count can show it. Accesses are counted as the source has them, before NVRTC merges or hoists
// any, and the counts have not been compared with a profiler's.
//
// The line has the requests of all counted blocks under `overall`, those of the loop whose barrier a block
// meets most often under `main_loop`, and those of each line of the file `source` under `lines`. Each is
// divided into `shared`, `copies` (cp.async), `loads` and `stores`. The figures are:
//
//   requests          Instructions of a warp.
//   conflicts         Extra wavefronts in shared memory's 32 banks of 4 bytes.
//   sectors           Pieces of 32 bytes of global memory.
//   bytes, used       How many of those sectors' bytes the requests touch, and what share that is.
//   block_...         The same for all that a block touches between two barriers, as if L1 kept it. Copies
//                     bypass L1, and have none.
//   barriers, waits   The most in one step of the main loop. A wait is one for asynchronous copies.
//   bytes_in_flight   What a block's copies have yet to deliver after a step's strictest wait, in the step
//                     where that is most.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "../abi.h"

namespace emu {

/// A request is one instruction of one warp. The first is to shared memory, and the others to global memory.
enum class Path : unsigned char { Shared, Copy, Load, Store };

/// Some sectors, and how many of their bytes are used.
struct Footprint {
  int64_t sectors = 0;
  int64_t bytes = 0;

  void add(const Footprint& other);
};

struct Requests {
  int64_t count = 0;
  int64_t conflicts = 0;
  Footprint by_request;
  /// A sector counts once for each stretch between two barriers in which a block touches it.
  Footprint by_block;

  void add(const Requests& other);
};

using Traffic = std::map<Path, Requests>;

struct MainLoop {
  /// 0 if no loop holds a barrier. The whole kernel is then one step.
  int line = 0;
  int64_t steps = 0;
  // The most of any step.
  int64_t barriers = 0;
  int64_t waits = 0;
  int64_t bytes_in_flight = 0;
  Traffic traffic;
};

/// Of one block, or of several.
struct Counts {
  int64_t blocks = 0;
  MainLoop main_loop;
  Traffic overall;
  std::map<int, Traffic> by_line;

  void add(const Counts& other);
};

/// Appends a line to the file. Throws a Failure if it cannot.
void append_json(const std::string& path, const Kernel& kernel, Index grid, Index block,
                 const Counts& counts);

}  // namespace emu
