#include "block.h"

#include <algorithm>
#include <cstring>

#include "memory.h"
#include "warp.h"

namespace emu {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local BlockRunner* running = nullptr;

std::string to_string(const Index& index) {
  return '(' + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " + std::to_string(index.z) +
         ')';
}

}  // namespace

void BlockRunner::run(const Kernel& kernel, const unsigned long long* arguments, bool in_reverse,
                      BlockCounter* counter) {
  static constexpr Services kServices = {join, copy_async, await_copies, report};
  kernel.registers->services = &kServices;
  kernel_ = &kernel;
  arguments_ = arguments;
  in_reverse_ = in_reverse;
  counter_ = counter;
  failure_ = {};
  std::ranges::fill(shared(), kPoison);
  start_threads();

  running = this;
  if (sigsetjmp(escape_, /*savemask=*/0) == 0) run_warps();
  running = nullptr;
  if (failure_.status != CUDA_SUCCESS) throw Failure{failure_.status, locate(failure_.reason)};
}

void BlockRunner::abandon(CUresult status, const char* reason, int line) {
  if (running == nullptr) return;
  running->failure_ = {status, reason};
  running->failed_line_ = line;
  siglongjmp(running->escape_, 1);
}

void BlockRunner::start_threads() {
  const auto [width, height, depth] = kernel_->registers->block_size;
  threads_.resize(size_t{width} * height * depth);
  while (stacks_.size() < threads_.size()) stacks_.emplace_back(stacks_.size());
  for (unsigned i = 0; i < threads_.size(); ++i) {
    threads_[i].index = {i % width, i / width % height, i / width / height};
    threads_[i].context = stacks_[i].start(run_thread);
    threads_[i].copies.clear();
    threads_[i].waits = 0;
  }
}

void BlockRunner::run_warps() {
  const size_t warps = (threads_.size() + kWarpSize - 1) / kWarpSize;
  try {
    do {
      for (size_t i = 0; i < warps; ++i) {
        const size_t first = (in_reverse_ ? warps - 1 - i : i) * kWarpSize;
        run_warp(std::span(threads_).subspan(first, std::min<size_t>(kWarpSize, threads_.size() - first)));
      }
      for (size_t i = 1; i < warps; ++i) expect_same_stop(threads_[0], threads_[i * kWarpSize]);
    } while (threads_[0].stop.collective);
  } catch (const Failure& failure) {
    failure_ = failure;
    failed_line_ = thread_->stop.line;
  }
}

/// To a barrier, or to the end.
void BlockRunner::run_warp(std::span<Thread> warp) {
  std::array<void*, kWarpSize> operands = {};
  while (true) {
    for (size_t i = 0; i < warp.size(); ++i) {
      const size_t lane = in_reverse_ ? warp.size() - 1 - i : i;
      thread_ = &warp[lane];
      emu_switch(&scheduler_, &thread_->context);
      operands[lane] = thread_->operands;
    }
    for (Thread& lane : warp) expect_same_stop(warp[0], lane);
    const auto collective = warp[0].stop.collective;
    if (!collective || *collective == Collective::Barrier) return;
    perform(*collective, std::span(operands).first(warp.size()), shared());
  }
}

void BlockRunner::expect_same_stop(const Thread& first, Thread& other) {
  if (first.stop == other.stop) [[likely]] {
    return;
  }
  const auto describe = [](const Stop& stop) -> std::string {
    if (!stop.collective) return "has ended";
    const std::string what = stop.collective == Collective::Barrier ? "barrier" : "warp instruction";
    return "waits at the " + what + " on line " + std::to_string(stop.line);
  };
  thread_ = &other;
  throw Failure{CUDA_ERROR_LAUNCH_FAILED, "threads diverge: this one " + describe(other.stop) +
                                              ", but thread " + to_string(first.index) + ' ' +
                                              describe(first.stop)};
}

std::string BlockRunner::locate(const std::string& reason) const {
  return reason + ", in kernel '" + kernel_->name + "', block " + to_string(kernel_->registers->block) +
         ", thread " + to_string(thread_->index) + ", at " + kernel_->source_path +
         (failed_line_ > 0 ? ':' + std::to_string(failed_line_) : "");
}

void BlockRunner::run_thread() {
  BlockRunner& self = *running;
  self.kernel_->registers->thread = self.thread_->index;
  self.kernel_->run_thread(self.arguments_);
  self.thread_->stop = {};
  emu_switch(&self.thread_->context, &self.scheduler_);
  std::abort();
}

void BlockRunner::join(Collective collective, void* operands, int line) {
  Thread& thread = *running->thread_;
  thread.stop = {collective, line};
  thread.operands = operands;
  emu_switch(&thread.context, &running->scheduler_);
}

/// The bytes may land at any time up to the wait, so until then neither the old ones nor the new are there.
void BlockRunner::copy_async(void* to, const void* from, int line) {
  if (!holds_chunk(running->shared(), to)) report(Misuse::OutsideArray, line);
  if (!is_chunk_aligned(to) || !is_chunk_aligned(from)) report(Misuse::Misaligned, line);
  Copy& copy = running->thread_->copies.emplace_back(Copy{to, {}, running->thread_->waits});
  if (from != nullptr) std::memcpy(copy.bytes.data(), from, copy.bytes.size());
  std::memset(to, kPoison, copy.bytes.size());
}

void BlockRunner::await_copies(int lag) {
  const int last_due = running->thread_->waits++ - lag;
  std::erase_if(running->thread_->copies, [&](const Copy& copy) {
    if (copy.group <= last_due) std::memcpy(copy.to, copy.bytes.data(), copy.bytes.size());
    return copy.group <= last_due;
  });
}

void BlockRunner::note(const Event& event) {
  const Thread& thread = *running->thread_;
  running->counter_->note(event, &thread - running->threads_.data(),
                          static_cast<int64_t>(thread.copies.size() * sizeof(Copy::bytes)));
}

void BlockRunner::report(Misuse misuse, int line) {
  switch (misuse) {
    case Misuse::Misaligned: abandon(CUDA_ERROR_MISALIGNED_ADDRESS, "an access is misaligned", line); break;
    case Misuse::OutsideArray:
      abandon(CUDA_ERROR_ILLEGAL_ADDRESS, "an access is outside a shared or local array", line);
      break;
    case Misuse::PartialMask:
      abandon(CUDA_ERROR_NOT_SUPPORTED, "the emulator shuffles only with a full mask", line);
      break;
  }
}

}  // namespace emu
