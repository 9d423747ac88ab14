#include "memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "failure.h"

namespace emu {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kGuard = 16 << 20;
/// What cuMemAlloc promises.
constexpr size_t kAddressAlignment = 256;
constexpr size_t kWidestAccess = 16;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

CUdeviceptr Memory::allocate(int device, size_t bytes) {
  const size_t usable = round_up(bytes, kPage);
  void* const start = mmap(nullptr, usable + 2 * kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  const std::span mapping(static_cast<char*>(start), usable + 2 * kGuard);
  const std::span pages = mapping.subspan(kGuard, usable);
  if (mprotect(pages.data(), usable, PROT_READ | PROT_WRITE) != 0) {
    munmap(start, mapping.size());
    throw Failure{CUDA_ERROR_OUT_OF_MEMORY, "out of memory"};
  }
  std::ranges::fill(pages, kPoison);

  // Overruns are commoner than underruns, so the data end against the guard.
  const CUdeviceptr address = next_address_;
  allocations_[address] = {device, mapping, pages, pages.last(round_up(bytes, kWidestAccess)).first(bytes)};
  next_address_ += round_up(bytes, kAddressAlignment) + kAddressAlignment;
  return address;
}

void Memory::free(CUdeviceptr address) {
  const auto found = allocations_.find(address);
  require(found != allocations_.end(), CUDA_ERROR_INVALID_VALUE, "no allocation starts at the address");
  munmap(found->second.mapping.data(), found->second.mapping.size());
  allocations_.erase(found);
}

size_t Memory::bytes_used(int device) const {
  size_t bytes = 0;
  for (const auto& [address, allocation] : allocations_) {
    if (allocation.device == device) bytes += allocation.data.size();
  }
  return bytes;
}

char* Memory::locate(int device, CUdeviceptr address, size_t bytes) const {
  const auto& [start, allocation] = find(address);
  require(allocation.device == device, CUDA_ERROR_ILLEGAL_ADDRESS, "an address is on another device");
  require(bytes <= allocation.data.size() - (address - start), CUDA_ERROR_INVALID_VALUE,
          "a copy runs past the end of an allocation");
  return allocation.data.data() + (address - start);
}

void Memory::check_margins(CUdeviceptr address) const {
  const auto& [device, mapping, pages, data] = find(address).second;
  const auto is_poison = [](char byte) { return byte == kPoison; };
  require(std::all_of(pages.data(), data.data(), is_poison) &&
              std::all_of(data.data() + data.size(), pages.data() + pages.size(), is_poison),
          CUDA_ERROR_ILLEGAL_ADDRESS, "a write is outside every allocation");
}

void* Memory::pin(size_t bytes) {
  const auto block = std::make_shared<std::vector<char>>(bytes, kPoison);
  pinned_[block->data()] = block;
  return block->data();
}

void Memory::unpin(void* data) {
  require(pinned_.erase(static_cast<const char*>(data)) == 1, CUDA_ERROR_INVALID_VALUE,
          "no pinned allocation starts at the address");
}

std::weak_ptr<const void> Memory::pinned_at(const void* data, size_t bytes) const {
  const auto* const first = static_cast<const char*>(data);
  const auto after = pinned_.upper_bound(first);
  if (after == pinned_.begin()) return {};
  const auto& [start, block] = *std::prev(after);
  if (first >= start + block->size()) return {};
  require(first + bytes <= start + block->size(), CUDA_ERROR_INVALID_VALUE,
          "a copy runs past the end of pinned memory");
  return block;
}

const std::pair<const CUdeviceptr, Memory::Allocation>& Memory::find(CUdeviceptr address) const {
  auto found = allocations_.upper_bound(address);
  require(found != allocations_.begin() && address - (--found)->first <= found->second.data.size(),
          CUDA_ERROR_ILLEGAL_ADDRESS, "an address is outside every allocation");
  return *found;
}

}  // namespace emu
