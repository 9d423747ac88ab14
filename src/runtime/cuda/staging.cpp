#include "runtime/cuda/staging.h"

#include <algorithm>
#include <utility>

namespace kiln::runtime::cuda {
namespace {

/// The system cannot page pinned memory out. The driver takes a larger tensor through buffers of its own.
constexpr size_t kMostStagedBytes = 32 << 20;
/// The device fetches one piece while the host copies the next.
constexpr size_t kPieceBytes = 1 << 20;

}  // namespace

void Staging::upload(const Queue& queue, Address to, std::span<const std::byte> from) {
  if (from.size() > kMostStagedBytes) {
    driver().copy_to_device(to, from.data(), from.size(), queue.stream());
    // If the caller has pinned it, the driver has yet to read it.
    if (queue.end()) queue.wait();
    return;
  }
  if (last_upload_) driver().event_synchronize(last_upload_->get());
  last_upload_ = queue.end();
  std::byte* const pinned = queue.reserve(pinned_, std::ssize(from), "an input").data();
  for (size_t offset = 0; offset < from.size(); offset += kPieceBytes) {
    const size_t bytes = std::min(kPieceBytes, from.size() - offset);
    std::copy_n(from.data() + offset, bytes, pinned + offset);
    driver().copy_to_device(to + offset, pinned + offset, bytes, queue.stream());
  }
}

void Staging::download(const Queue& queue, std::span<std::byte> to, Address from) {
  if (to.empty()) return;
  if (to.size() > kMostStagedBytes) return driver().copy_to_host(to.data(), from, to.size(), queue.stream());
  std::byte* const pinned = queue.reserve(pinned_, std::ssize(to), "an output").data();
  driver().copy_to_host(pinned, from, to.size(), queue.stream());
  undelivered_ = to;
}

void Staging::deliver() {
  const std::span to = std::exchange(undelivered_, {});
  std::copy_n(pinned_.data(), to.size(), to.data());
}

}  // namespace kiln::runtime::cuda
