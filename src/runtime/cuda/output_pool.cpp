#include "runtime/cuda/output_pool.h"

#include <algorithm>
#include <map>
#include <utility>

#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime::cuda {

struct OutputBlock {
  OutputBlock(CUctx_st* owner, int64_t bytes);
  OutputBlock(const OutputBlock&) = delete;
  OutputBlock& operator=(const OutputBlock&) = delete;
  ~OutputBlock();

  /// Notes that `stream` uses the block. Its event is created now, so that less can fail when the block is
  /// released.
  void add_user(CUstream_st* stream);
  bool record_marks() noexcept;

  CUctx_st* const context;
  const Memory memory;
  RunEnd writer;
  std::vector<CUstream_st*> users;
  /// An event for each of `users`, recorded when the block came back. Any beyond those are left from earlier
  /// loans.
  std::vector<Owned<CUevent_st>> marks;
  /// False if an event could not be recorded, so that nothing tells when the last read is done.
  bool is_marked = true;
};

namespace {

/// A pool keeps this many idle blocks, or more if together they are this small.
constexpr size_t kIdleBlocks = 4;
constexpr int64_t kIdleBytes = 64 << 20;

/// Every block by its address, which is all that a tensor keeps on its way through another library. The lock
/// also guards the users of a block on loan.
struct Directory {
  OutputBlock* find(const Array& array) const {
    const auto address = reinterpret_cast<Address>(array.data());
    const auto after = blocks.upper_bound(address);
    if (!array.cuda_device() || after == blocks.begin()) return nullptr;
    const auto& [start, block] = *std::prev(after);
    return std::cmp_less(address - start, block->memory.bytes()) ? block : nullptr;
  }

  std::mutex mutex;
  std::map<Address, OutputBlock*> blocks;
};

/// It is never destroyed, since an output may be let go while the process ends.
Directory& directory() {
  static Directory& only = *new Directory;
  return only;
}

}  // namespace

OutputBlock::OutputBlock(CUctx_st* owner, int64_t bytes) : context(owner), memory(owner, bytes, "an output") {
  const std::scoped_lock lock(directory().mutex);
  directory().blocks[memory.address()] = this;
}

OutputBlock::~OutputBlock() {
  {
    const std::scoped_lock lock(directory().mutex);
    directory().blocks.erase(memory.address());
  }
  wait_before_release(writer);
  const Release<CUevent_st> wait = {context, driver().event_synchronize.unchecked};
  for (const auto& mark : marks) wait(mark.get());
}

void OutputBlock::add_user(CUstream_st* stream) {
  if (contains(users, stream)) return;
  if (marks.size() == users.size()) marks.push_back(create_event(context, kEventDisableTiming));
  users.push_back(stream);
}

/// Returns whether every event was recorded. None is on a stream that is being captured, since it would
/// belong to that graph.
bool OutputBlock::record_marks() noexcept {
  const ContextScope scope(context, std::nothrow);
  if (!scope.is_entered()) return false;
  bool are_all_recorded = true;
  for (size_t i = 0; i < users.size(); ++i) {
    CaptureStatus capture = CaptureStatus::None;
    are_all_recorded &= driver().stream_is_capturing.unchecked(users[i], &capture) == Status::Success &&
                        capture == CaptureStatus::None &&
                        driver().event_record.unchecked(marks[i].get(), users[i]) == Status::Success;
  }
  return are_all_recorded;
}

OutputPool::OutputPool() = default;
OutputPool::~OutputPool() = default;

std::shared_ptr<const Memory> OutputPool::lend(Queue& queue, int64_t bytes) {
  std::unique_ptr<OutputBlock> block = take_idle(bytes);
  if (block) {
    queue.follow(block->writer);
    for (size_t i = 0; i < block->users.size(); ++i) {
      driver().stream_wait_event(queue.stream(), block->marks[i].get(), 0);
    }
    block->users.clear();
  } else {
    // An output that grows with each run, such as a cache, leaves room for the next ones.
    const int64_t capacity = bytes > capacity_ ? with_headroom(bytes, capacity_) : capacity_;
    block = std::make_unique<OutputBlock>(queue.context(), std::min(capacity, bytes + bytes / 4));
    capacity_ = capacity;
  }
  block->writer = queue.end();
  block->add_user(queue.end() ? named_stream(queue.stream()) : legacy_stream());

  OutputBlock* const lent = block.release();
  return {&lent->memory, [lent, home = weak_from_this()](const Memory* /*memory*/) {
            std::unique_ptr<OutputBlock> returned(lent);
            returned->is_marked = returned->record_marks();
            if (const auto pool = home.lock()) pool->take_back(std::move(returned));
          }};
}

/// Returns null if no idle block is large enough. Those that are too small are then freed, to make room for a
/// new one.
std::unique_ptr<OutputBlock> OutputPool::take_idle(int64_t bytes) {
  std::vector<std::unique_ptr<OutputBlock>> too_small;  // Freed once the lock is.
  const std::scoped_lock lock(mutex_);
  for (size_t i = idle_.size(); i-- > 0;) {
    if (!idle_[i]->is_marked || !idle_[i]->memory.holds(bytes)) continue;
    std::unique_ptr<OutputBlock> block = std::move(idle_[i]);
    idle_.erase(idle_.begin() + static_cast<std::ptrdiff_t>(i));
    return block;
  }
  for (auto& block : idle_) {
    if (block->is_marked) too_small.push_back(std::move(block));
  }
  std::erase(idle_, nullptr);
  return nullptr;
}

/// A block whose events could not be recorded may still be read, so it is neither reused nor freed until the
/// model goes.
void OutputPool::take_back(std::unique_ptr<OutputBlock> block) {
  const std::scoped_lock lock(mutex_);
  const bool has_room =
      idle_.size() < kIdleBlocks || (std::ssize(idle_) + 1) * block->memory.bytes() <= kIdleBytes;
  if (has_room || !block->is_marked) idle_.push_back(std::move(block));
}

RunEnd writer_of(const Array& array) {
  const std::scoped_lock lock(directory().mutex);
  const OutputBlock* const block = directory().find(array);
  return block != nullptr ? block->writer : nullptr;
}

}  // namespace kiln::runtime::cuda

void kiln::use_on_stream(const Array& output, CudaStream stream) {
  using namespace runtime::cuda;
  const std::scoped_lock lock(directory().mutex);
  OutputBlock* const block = directory().find(output);
  if (block == nullptr) return;
  const ContextScope scope(block->context);
  CUstream_st* const user = stream != nullptr ? stream : legacy_stream();
  check_context_of(user, block->context);
  if (block->writer) driver().stream_wait_event(user, block->writer->get(), 0);
  block->add_user(named_stream(user));
}
