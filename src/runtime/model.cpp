#include "kiln/model.h"

#include <cstring>
#include <mutex>
#include <optional>

#include "runtime/executor_pool.h"
#include "runtime/file.h"
#include "runtime/outputs.h"
#include "runtime/sizes.h"
#include "runtime/validate.h"
#include "support/containers.h"
#include "support/destination.h"
#include "support/error.h"
#include "support/error_kinds.h"
#include "support/integer.h"
#include "support/mapped_file.h"
#include "support/memory.h"
#include "support/os/cores.h"
#include "support/os/input_file.h"
#include "support/os/process_mutex.h"

namespace kiln {
namespace {

using namespace runtime;

constexpr int kMostThreads = 1024;

int resolve_threads(int threads) {
  if (threads < 0 || threads > kMostThreads) {
    fail<ArgumentError>("the number of threads must be 1 to {}, or 0 for every core, but is {}", kMostThreads,
                        threads);
  }
  return threads == 0 ? available_cores() : threads;
}

using FixedSizes = std::vector<std::optional<int64_t>>;

std::vector<PortInfo> describe(const Program& program, const std::vector<Port>& ports,
                               const FixedSizes& fixed) {
  const auto late = sizes_depending_on(program, dims_set_by_instructions(program));
  const auto describe_extent = [&](SizeId extent) -> PortExtent {
    if (const auto& size = fixed[extent]) return *size;
    // A formula over sizes from data tells a caller nothing.
    if (late[extent] && !as_dim(program.sizes[extent])) return "?";
    return size_to_string(program, extent);
  };
  return map(ports, [&](const Port& port) {
    if (port.rank) return PortInfo{port.name, port.dtype, {port.shape.size(), "?"}};
    return PortInfo{port.name, port.dtype, map(port.shape, describe_extent)};
  });
}

ArgumentInfo::Role role_of(const Program& program, const Slot& slot) {
  using Role = ArgumentInfo::Role;
  switch (slot.kind) {
    case Slot::Kind::Input: return Role::Input;
    case Slot::Kind::Output: return Role::Output;
    case Slot::Kind::Weight: return Role::Weight;
    case Slot::Kind::Image: return program.images[slot.port].is_constant ? Role::Weight : Role::Activation;
    case Slot::Kind::State:
    case Slot::Kind::Spare: return Role::State;
    default: return Role::Activation;
  }
}

LaunchInfo describe(const Program& program, const Launch& launch, const FixedSizes& fixed) {
  const Kernel& kernel = program.kernels[launch.kernel];
  LaunchInfo info{kernel.symbol, kernel.rules, launch.nodes};
  for (const SlotId id : launch.buffers) {
    const Slot& slot = program.slots[id];
    info.arguments.push_back({static_cast<int>(id), role_of(program, slot), slot.kind == Slot::Kind::Image});
  }
  info.factor_type = kernel.factor_type;
  if (target_kind(program.target) == "cpu") return info;

  info.group = {kernel.group[0], kernel.group[1], kernel.group[2]};
  info.shared_bytes = kernel.shared_bytes;
  const auto x = fixed[launch.grid[0]];
  const auto y = fixed[launch.grid[1]];
  const auto z = fixed[launch.grid[2]];
  if (x && y && z) info.grid = {*x, *y, *z};
  return info;
}

std::optional<int64_t> image_pool_bytes(const Program& program, const FixedSizes& fixed) {
  int64_t bytes = 0;
  for (const Image& image : program.images) {
    if (image.is_constant) continue;
    const auto width = fixed[image.width];
    const auto height = fixed[image.height];
    if (!width || !height) return std::nullopt;
    bytes = checked_add(bytes, bytes_of_image(image, *width, *height));
  }
  return bytes;
}

Model load_with(Array (*open)(const std::filesystem::path&), const std::filesystem::path& path, int threads) {
  threads = resolve_threads(threads);
  const Array file = open(path);
  try {
    return {parse_kiln_file(file), threads};
  } catch (const Error&) {
    rethrow_with_context(path.string());
  }
}

}  // namespace

std::string to_string(const PortInfo& port) {
  const auto shape = map(port.shape, [](const PortExtent& extent) {
    return std::visit([](const auto& size) { return fmt::format("{}", size); }, extent);
  });
  return fmt::format("{}: {}[{}]", port.name, to_string(port.dtype), fmt::join(shape, ", "));
}

std::string to_string(const StateInfo& state) {
  return fmt::format("{} from {}{}", to_string(state.input), state.output, state.axis ? ", in place" : "");
}

struct Model::Parts {
  ExecutorPool& executors() {
    if (!is_loaded.load(std::memory_order_acquire)) {
      const std::scoped_lock lock(loading);
      if (!loaded) loaded = std::make_unique<ExecutorPool>(program, threads);
      is_loaded.store(true, std::memory_order_release);
    }
    return *loaded;
  }

  Program program;
  int threads = 1;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::vector<StateInfo> state;
  std::vector<std::filesystem::path> sources;

  ProcessMutex loading;
  std::atomic<bool> is_loaded = false;
  std::unique_ptr<ExecutorPool> loaded;
};

Model::Model(Program program, int threads) : parts_(std::make_shared<Parts>()) {
  validate(program);
  const FixedSizes fixed = fixed_sizes(program);
  parts_->inputs = describe(program, program.inputs, fixed);
  parts_->outputs = describe(program, program.outputs, fixed);
  for (size_t i = 0; PortInfo & input : describe(program, map(program.states, &State::input), fixed)) {
    const State& state = program.states[i++];
    parts_->state.push_back({std::move(input), state.output, state.axis});
  }
  parts_->threads = resolve_threads(threads);
  parts_->program = std::move(program);
}

Model Model::load(const std::filesystem::path& path, int threads) {
  return load_with(read_file, path, threads);
}

Model Model::load_shared(const std::filesystem::path& path, int threads) {
  return load_with(map_file, path, threads);
}

Model Model::from_bytes(const Array& bytes, int threads) {
  if (bytes.cuda_device()) fail("a model's bytes must be in host memory");
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment == 0) return {parse_kiln_file(bytes), threads};
  const Array aligned(bytes.dtype(), bytes.shape());
  std::memcpy(aligned.data(), bytes.data(), bytes.byte_size());
  return {parse_kiln_file(aligned), threads};
}

Array Model::to_bytes() const { return kiln_file_bytes(parts_->program); }

void Model::save(const std::filesystem::path& path) const {
  check_is_not_source(path, parts_->sources);
  check_extension(path, FileFormat::Kiln);
  write_kiln_file(parts_->program, path);
}

void Model::add_source(const std::filesystem::path& path) {
  parts_->sources.push_back(std::filesystem::absolute(path));
}

void Model::prepare() const { parts_->executors(); }

std::vector<Array> Model::run(const Feeds& feeds, OutputBuffers buffers) const {
  StreamState blank(program());
  return executors().run(feeds, blank, buffers);
}

std::vector<Array> Model::enqueue(const Feeds& feeds, CudaStream stream) const {
  StreamState blank(program());
  return executors().enqueue(feeds, blank, stream);
}

std::vector<PartialShape> Model::output_shapes(const Feeds& feeds) const {
  return infer_output_shapes(parts_->program, feeds, {});
}

std::vector<LaunchCost> Model::profile(const Feeds& feeds) const {
  StreamState blank(program());
  return executors().profile(feeds, blank);
}

ExecutorPool& Model::executors() const { return parts_->executors(); }
const Program& Model::program() const { return parts_->program; }
const std::string& Model::target() const { return parts_->program.target; }
int Model::threads() const { return parts_->threads; }
const std::vector<PortInfo>& Model::inputs() const { return parts_->inputs; }
const std::vector<PortInfo>& Model::outputs() const { return parts_->outputs; }
const std::vector<StateInfo>& Model::state() const { return parts_->state; }

std::vector<DimInfo> Model::dims() const {
  const Program& program = parts_->program;
  const std::vector<bool> set_by_inputs = dims_set_by_inputs(program);
  std::vector<DimInfo> dims;
  for (size_t i = 0; i < program.dims.size(); ++i) {
    const auto& [name, min, max] = program.dims[i];
    if (set_by_inputs[i]) dims.push_back({name, min, max});
  }
  return dims;
}

std::vector<LaunchInfo> Model::launches() const {
  const Program& program = parts_->program;
  const FixedSizes fixed = fixed_sizes(program);
  std::vector<LaunchInfo> launches;
  for (const Instruction& instruction : program.instructions) {
    if (const auto* launch = std::get_if<Launch>(&instruction)) {
      launches.push_back(describe(program, *launch, fixed));
    }
  }
  return launches;
}

MemoryInfo Model::memory() const {
  const Program& program = parts_->program;
  const FixedSizes fixed = fixed_sizes(program);
  return {.code_bytes = static_cast<int64_t>(program.code.byte_size()),
          .weight_bytes = static_cast<int64_t>(program.weights.byte_size()),
          .arena_bytes = fixed[program.arena_bytes],
          .image_bytes = image_pool_bytes(program, fixed)};
}

}  // namespace kiln
