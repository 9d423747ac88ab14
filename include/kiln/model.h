#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kiln/array.h"
#include "kiln/cuda.h"
#include "kiln/error.h"

namespace kiln {

namespace runtime {
class ExecutorPool;
struct Program;
}  // namespace runtime

class Stream;

/// A fixed size, or the text of one that depends on named dimensions, such as "batch" or "past + 1".
using PortExtent = std::variant<int64_t, std::string>;

/// An input or an output.
struct PortInfo {
  std::string name;
  DType dtype = DType::F32;
  std::vector<PortExtent> shape;
};

/// Such as "image: float32[batch, 3, 224, 224]".
std::string to_string(const PortInfo& port);

/// An input of the source model that streams hold from run to run.
struct StateInfo {
  PortInfo input;
  /// The source model's output that gives its next value.
  std::string output;
  /// Set for a cache, which is written in place: the axis of its positions.
  std::optional<size_t> axis;
};

/// Such as "past: float32[batch, length, 64] from present, in place".
std::string to_string(const StateInfo& state);

/// A named dimension that the inputs decide, and the sizes that it may take, ends included.
struct DimInfo {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

/// A tensor that a kernel reads or writes.
struct ArgumentInfo {
  enum class Role : uint8_t { Input, Output, Weight, Activation, State };

  /// The same number in every launch that takes the tensor.
  int tensor = 0;
  Role role = Role::Activation;
  /// Whether a GPU holds it as an image, and not as a buffer.
  bool is_image = false;
};

/// One call of a kernel. Equal kernels are compiled once, so several launches may name the same one.
struct LaunchInfo {
  std::string kernel;
  /// The schedule rules that shaped the kernel.
  std::vector<std::string> rules;
  /// The nodes of the source model that the launch computes.
  std::vector<std::string> nodes;
  std::vector<ArgumentInfo> arguments;

  // Of a GPU; absent for a CPU.
  /// How many threads a group has.
  std::optional<std::array<int64_t, 3>> group;
  /// How many groups run. Absent too if it depends on a named dimension.
  std::optional<std::array<int64_t, 3>> grid;
  int64_t shared_bytes = 0;

  /// The type in which it multiplies matrices or filters, such as "int8". Empty if it has no such product.
  std::string factor_type;
};

/// What a launch cost in one run. A launch in a loop is summed, and one that was skipped costs nothing.
struct LaunchCost {
  double seconds = 0;
  int64_t flops = 0;
  int64_t bytes_moved = 0;
};

struct MemoryInfo {
  int64_t code_bytes = 0;
  int64_t weight_bytes = 0;
  /// The intermediate tensors of one run. Absent if it depends on a named dimension.
  std::optional<int64_t> arena_bytes;
  /// The same for those that are kept in images.
  std::optional<int64_t> image_bytes;
};

/// A model's inputs, by name.
using Feeds = std::map<std::string, Array, std::less<>>;

/// The caller's host memory for each of a model's outputs, in their order. An empty span offers none.
using OutputBuffers = std::span<const std::span<std::byte>>;

/// A shape in which an extent is absent if only running the model decides it.
using PartialShape = std::vector<std::optional<int64_t>>;

/// A compiled model. Copies share it, and any number of threads may run it at once.
class Model {
 public:
  /// Reads a .kiln file, which holds native code and needs the trust of a shared library. Later writes to
  /// the file change nothing. With 0 `threads`, a run takes every core that the process may use.
  static Model load(const std::filesystem::path& path, int threads = 0);

  /// Maps the file instead, so that processes share its weights. While the model lives, the file may be
  /// replaced by a rename, as `save` does, but never written into.
  static Model load_shared(const std::filesystem::path& path, int threads = 0);

  /// The same for the bytes of such a file. They are used in place if their address is a multiple of 64.
  static Model from_bytes(const Array& bytes, int threads = 0);

  /// What `save` writes.
  Array to_bytes() const;

  /// Replaces the file at `path` whole, or not at all. It refuses a file that the model was compiled from,
  /// and an extension that stands for another format.
  void save(const std::filesystem::path& path) const;

  /// Checks that this machine can run the code, and loads it. The first run does so if nothing has;
  /// until then, a model for any machine can be described and saved.
  void prepare() const;

  /// Returns the outputs in the order of `outputs()`. They are the caller's: no later run writes to them.
  /// One that fits its buffer is a view of it. No buffer may overlap another, or an input. Any state is
  /// that of a new stream, and is then dropped.
  std::vector<Array> run(const Feeds& feeds, OutputBuffers buffers = {}) const;

  /// Queues a run of a model for CUDA on `stream`, and returns outputs on the device, for later work on that
  /// stream. The host waits only where the program reads a size or checks data. Inputs on the device must be
  /// ready in the stream's order. Their owners are held until the run has ended, and one that has none must
  /// last that long. The stream must outlive the outputs.
  std::vector<Array> enqueue(const Feeds& feeds, CudaStream stream) const;

  /// Starts a stream, for a model that has state. The type is in kiln/stream.h.
  Stream stream() const;

  /// Checks the names, types and shapes of `feeds`, and returns the outputs' shapes without running.
  std::vector<PartialShape> output_shapes(const Feeds& feeds) const;

  /// Runs once, and returns a cost for each of `launches()`.
  std::vector<LaunchCost> profile(const Feeds& feeds) const;

  /// The target string, such as "cpu:arch=x86-64-v3".
  const std::string& target() const;
  int threads() const;
  const std::vector<PortInfo>& inputs() const;
  const std::vector<PortInfo>& outputs() const;
  const std::vector<StateInfo>& state() const;
  std::vector<DimInfo> dims() const;
  std::vector<LaunchInfo> launches() const;
  MemoryInfo memory() const;

  /// For Kiln's own use: the program's type is not installed.
  Model(runtime::Program program, int threads);
  const runtime::Program& program() const;
  runtime::ExecutorPool& executors() const;
  /// Notes a file that `save` must spare. Only for a model that no other thread has yet.
  void add_source(const std::filesystem::path& path);

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

}  // namespace kiln
