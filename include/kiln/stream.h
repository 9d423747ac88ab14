#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "kiln/model.h"

namespace kiln {

/// One conversation with a model that has state, which it keeps on the model's device from run to run. Any
/// number of streams may run on one model at once. A call fails if another thread is using the same stream.
class Stream {
 public:
  /// Its caches start empty, and its other state as zeros, unless the model has a first value for it. The
  /// first run decides their other extents, such as the batch.
  explicit Stream(Model model);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// Sees a run's outputs before the state changes, and may make the run fail by throwing.
  using Review = std::function<void(const std::vector<Array>&)>;

  /// These work as `Model`'s do, on this state. A run that fails leaves the state as it was.
  std::vector<Array> run(const Feeds& feeds, OutputBuffers buffers = {}, const Review& review = {});
  std::vector<Array> enqueue(const Feeds& feeds, CudaStream stream);
  std::vector<PartialShape> output_shapes(const Feeds& feeds) const;
  std::vector<LaunchCost> profile(const Feeds& feeds);

  /// How many positions its caches have.
  int64_t length() const;

  /// Makes it as it was at first, and releases its memory.
  void reset();

  /// Forgets all but the first `length` positions. In a cache of a fixed size, the others become zeros. It
  /// fails if there is no cache, if caches have grown unequally, or if other state, such as a recurrent
  /// layer's, has changed since then.
  void truncate(int64_t length);

  /// A stream with a copy of the state.
  Stream fork() const;

  /// A copy in host memory, by the names of the inputs that it stands for.
  Feeds state() const;
  /// Takes a value for each of those, and copies it.
  void set_state(const Feeds& values);

  const Model& model() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln
