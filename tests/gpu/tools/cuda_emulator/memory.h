#pragma once

#include <cuda.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

namespace emu {

/// As any floating-point type, it is NaN.
inline constexpr char kPoison = '\xff';

/// The memory of every device. No host pointer equals one of its addresses, and none is used twice.
class Memory {
 public:
  CUdeviceptr allocate(int device, size_t bytes);
  void free(CUdeviceptr address);
  size_t bytes_used(int device) const;

  /// Where the host keeps `bytes` bytes at `address`. Throws a Failure unless one allocation holds them all.
  char* locate(int device, CUdeviceptr address, size_t bytes) const;

  /// Throws a Failure if the bytes between the allocation at `address` and its guard pages have changed.
  void check_margins(CUdeviceptr address) const;

  void* pin(size_t bytes);
  void unpin(void* data);
  /// The pinned allocation that holds these host bytes, or null. It expires when it is freed.
  std::weak_ptr<const void> pinned_at(const void* data, size_t bytes) const;

 private:
  struct Allocation {
    int device;
    std::span<char> mapping;
    /// The part between the guard pages.
    std::span<char> pages;
    std::span<char> data;
  };

  const std::pair<const CUdeviceptr, Allocation>& find(CUdeviceptr address) const;

  std::map<CUdeviceptr, Allocation> allocations_;
  std::map<const char*, std::shared_ptr<std::vector<char>>> pinned_;
  CUdeviceptr next_address_ = CUdeviceptr{1} << 62;
};

}  // namespace emu
