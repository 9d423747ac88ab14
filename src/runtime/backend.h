#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kiln/cuda.h"
#include "runtime/blocks.h"
#include "runtime/program.h"
#include "runtime/size_solver.h"

namespace kiln::runtime {

/// What a backend sees of the run in progress.
struct Run {
  int64_t value(SizeId size) const { return table->sizes[size]; }

  /// Where a Weight or an Arena slot starts. Throws unless all of it lies within its block.
  int64_t offset_of(const Slot& slot) const;

  /// The memory of a State or a Spare slot.
  const Block& block_of(const Slot& slot) const { return state[slot.port].block(slot.kind); }

  const Program& program;
  /// In the program's order, and of the right types and shapes.
  std::vector<const Array*> inputs;
  std::span<const HeldState> state;
  /// The values of the dims and the sizes. They change whenever an instruction sets a dim.
  const SizeTable* table = nullptr;
  /// Whether its launches ask for their times.
  bool is_timed = false;
  /// The caller's stream, if the run is to be queued on it and not waited for.
  std::optional<CudaStream> cuda_stream;
};

/// The memory and the queue of one executor, on one kind of device. It serves one thread at a time, though
/// not always the same one, and keeps its memory from run to run. Work need not be done until `finish`.
///
/// A run is `begin`; `allocate_output` for each output whose size is known; the instructions; `take_output`
/// for each output; and `finish`. An error at any point ends it with `abandon`. No slot is used before it has
/// memory, and no size in bytes is negative.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual bool takes_cuda_arrays() const { return false; }

  /// The result is valid until the next call of `blocks` or of `begin`.
  virtual BlockQueue& blocks() = 0;

  /// Makes the inputs visible to kernels, and reserves the arena and the images.
  virtual void begin(const Run& run) = 0;

  /// Whether it prefers one call of `launch_all` to a call of `launch` for each kernel.
  virtual bool gathers_launches() const { return false; }

  /// Starts all the launches up to a ReadSize, a Draw or the end, given by their positions. Any Update among
  /// them has been made already. It is used only if the program has no Loop and no Allocate, and no kernel is
  /// timed.
  virtual void launch_all(const Run& run, std::span<const size_t> positions);

  /// `position` is the launch's place among the instructions. Unless `seconds` is null, the kernel's time
  /// is added to it before `finish` returns.
  virtual void launch(const Run& run, const Launch& launch, size_t position, double* seconds) = 0;

  /// The int64 at the start of a slot, once the launches so far are done.
  virtual int64_t read_size(const Run& run, SlotId slot) = 0;

  /// Gives memory to an Allocated slot, or to an output. What it held before is lost. Unless it is null,
  /// `buffer` is the caller's host memory for the output, aligned and large enough, which a backend may use.
  virtual void allocate(SlotId slot, int64_t bytes) = 0;
  virtual void allocate_output(size_t port, int64_t bytes, std::byte* buffer) = 0;

  /// An array that no later run writes to. It holds the output once `finish` returns.
  virtual Array take_output(size_t port, DType dtype, std::vector<int64_t> shape, std::byte* buffer) = 0;

  /// Waits for the device, unless the run has a `cuda_stream`.
  virtual void finish() = 0;

  /// Leaves nothing at work on the caller's memory, and the backend fit for another run.
  virtual void abandon() noexcept = 0;
};

/// What a model's executors share: its code and its weights, on their device.
class LoadedCode {
 public:
  virtual ~LoadedCode() = default;

  /// May be called from any thread. The backend does not outlive this.
  virtual std::unique_ptr<Backend> make_backend() const = 0;
};

/// What precedes the attributes in a target string, such as "cpu".
inline std::string_view target_kind(std::string_view target) { return target.substr(0, target.find(':')); }

/// Loads a valid program, which must outlive the result, on the device that its target names. Throws if
/// this machine cannot run it.
std::unique_ptr<LoadedCode> load_code(const Program& program, int threads);

}  // namespace kiln::runtime
