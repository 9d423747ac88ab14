#include "runtime/cpu/team.h"

#include <algorithm>

namespace kiln::runtime {
namespace {

/// The least that a thread takes at a time is one piece: this fraction of a share.
constexpr int64_t kPiecesPerSeat = 64;

/// A thread takes this fraction of what is left of its share: few calls at first, and fine balance last.
constexpr uint32_t kChunkDivisor = 4;

}  // namespace

// A share's value says all that there is to know about it, and the workers' states order everything
// else, so relaxed accesses are enough.
std::optional<Team::Pieces> Team::Share::take_front() {
  for (Pieces left = pieces.load(std::memory_order_relaxed); left.begin < left.end;) {
    const uint32_t cut = left.begin + std::max(1U, (left.end - left.begin) / kChunkDivisor);
    if (pieces.compare_exchange_weak(left, {cut, left.end}, std::memory_order_relaxed)) {
      return Pieces{left.begin, cut};
    }
  }
  return std::nullopt;
}

std::optional<Team::Pieces> Team::Share::take_back_half() {
  for (Pieces left = pieces.load(std::memory_order_relaxed); left.begin < left.end;) {
    const uint32_t cut = left.begin + (left.end - left.begin) / 2;
    if (pieces.compare_exchange_weak(left, {left.begin, cut}, std::memory_order_relaxed)) {
      return Pieces{cut, left.end};
    }
  }
  return std::nullopt;
}

Team::Team(int capacity) : KernelContext{}, shares_(static_cast<size_t>(capacity)) {
  workers_.reserve(shares_.size());
  parallel_for = [](const KernelContext* context, Task task, const void* closure, int64_t count) {
    // The context is constant only to the kernel.
    const_cast<Team*>(static_cast<const Team*>(context))->distribute(task, closure, count);
  };
}

void Team::call(KernelEntry entry, void* const* buffers, const int64_t* dims, const Scratch& memory) {
  // Borrowing can throw, and no exception may pass through generated code.
  borrow_workers(workers_, shares_.size() - 1);
  scratch = memory.shared;
  memory_ = memory;
  entry(buffers, dims, this);
}

void Team::distribute(Task task, const void* closure, int64_t count) {
  if (count <= 0) return;
  if (count == 1 || workers_.empty()) return task(closure, 0, count, memory_.workers);

  task_ = task;
  closure_ = closure;
  count_ = count;
  seats_ = std::min(workers_.size() + 1, static_cast<size_t>(count));
  pieces_ = static_cast<uint32_t>(std::min(count, static_cast<int64_t>(seats_) * kPiecesPerSeat));
  // Rounding up favours the caller, who starts first.
  const auto first_piece = [&](size_t seat) {
    return static_cast<uint32_t>((seat * pieces_ + seats_ - 1) / seats_);
  };
  for (size_t seat = 0; seat < seats_; ++seat) {
    shares_[seat].pieces.store({first_piece(seat), first_piece(seat + 1)}, std::memory_order_relaxed);
  }

  for (size_t seat = 1; seat < seats_; ++seat) workers_[seat - 1]->offer(*this, seat);
  take_part(0);
  // Every piece has been taken by now, so a worker that has not woken yet is not waited for.
  for (size_t seat = 1; seat < seats_; ++seat) workers_[seat - 1]->settle();
}

void Team::take_part(size_t seat) {
  std::byte* const own_scratch = memory_.workers + static_cast<int64_t>(seat) * memory_.bytes_per_worker;
  do {
    while (const auto chunk = shares_[seat].take_front()) {
      task_(closure_, first_iteration(chunk->begin), first_iteration(chunk->end), own_scratch);
    }
  } while (steal(seat));
}

bool Team::steal(size_t thief) {
  for (size_t distance = 1; distance < seats_; ++distance) {
    if (const auto stolen = shares_[(thief + distance) % seats_].take_back_half()) {
      shares_[thief].pieces.store(*stolen, std::memory_order_relaxed);
      return true;
    }
  }
  return false;
}

int64_t Team::first_iteration(uint32_t piece) const {
  // count_ * piece / pieces_, without the overflow.
  return count_ / pieces_ * piece + count_ % pieces_ * piece / pieces_;
}

}  // namespace kiln::runtime
