#pragma once

#include <memory>
#include <string>
#include <vector>

#include "abi.h"
#include "memory.h"

namespace emu {

struct Probe;

inline constexpr unsigned kMostStaticBytes = 48 << 10;

/// A kernel, loaded once for each core that runs blocks.
class Module {
 public:
  Module(int device, const std::string& object);

  int device() const { return device_; }
  const Kernel& kernel(size_t core = 0) const { return *kernels_[core]; }
  /// Null unless the kernel was built for counting.
  Probe* probe(size_t core = 0) const { return probes_[core]; }
  size_t cores() const { return kernels_.size(); }

  /// The most that a launch may ask for, which cuFuncSetAttribute raises.
  mutable unsigned allowed_dynamic_bytes = kMostStaticBytes;

 private:
  int device_;
  std::vector<std::shared_ptr<void>> libraries_;
  std::vector<const Kernel*> kernels_;
  std::vector<Probe*> probes_;
};

/// A launch whose arguments have been read.
class Launch {
 public:
  /// Throws a Failure where the launch exceeds a limit.
  Launch(const std::shared_ptr<const Module>& module, Index grid, Index block, unsigned shared_bytes,
         void* const* arguments);

  void run(int device, const Memory& memory) const;

 private:
  void run_blocks(const Module& module, const std::vector<unsigned long long>& arguments) const;

  std::weak_ptr<const Module> module_;
  Index grid_;
  Index block_;
  std::vector<unsigned long long> arguments_;
};

}  // namespace emu
