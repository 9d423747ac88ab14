#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "block_counter.h"

namespace emu {

/// Does for one launch what KILN_EMU_COUNTS and KILN_EMU_BLOCKS ask.
class LaunchCounter {
 public:
  /// `probe` is null unless the kernel was built for counting. Throws a Failure if the settings cannot be
  /// met.
  LaunchCounter(const Kernel& kernel, const Probe* probe, size_t blocks);

  bool counts(size_t block) const;
  bool runs(size_t block) const { return runs_all_ || counts(block); }

  /// Any core may call this.
  void add(const Counts& block);

  /// Appends the launch's line to the file, if one is named.
  void write(Index grid, Index block) const;

 private:
  const Kernel& kernel_;
  std::string path_;
  /// In order. Empty if all blocks are counted.
  std::vector<size_t> sample_;
  bool runs_all_ = true;
  std::mutex mutex_;
  Counts counts_;
};

}  // namespace emu
