#include "kiln/model.h"

#include <mutex>
#include <optional>

#include "runtime/cpu/features.h"
#include "runtime/cpu/library.h"
#include "runtime/executor_pool.h"
#include "runtime/file.h"
#include "runtime/sizes.h"
#include "runtime/validate.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace kiln {
namespace {

using namespace runtime;

constexpr int kMostThreads = 1024;

int resolve_threads(int threads) {
  if (threads < 0 || threads > kMostThreads) {
    fail("the number of threads must be 1 to {}, or 0 for every core, but is {}", kMostThreads, threads);
  }
  return threads == 0 ? available_cores() : threads;
}

using FixedSizes = std::vector<std::optional<int64_t>>;

std::vector<PortInfo> describe(const Program& program, const std::vector<Port>& ports,
                               const FixedSizes& fixed) {
  const auto describe_extent = [&](SizeId extent) -> PortExtent {
    if (const auto& size = fixed[extent]) return *size;
    return size_to_string(program, extent);
  };
  return map(ports, [&](const Port& port) {
    return PortInfo{port.name, port.dtype, map(port.shape, describe_extent)};
  });
}

/// A program's code, loaded, and what runs it.
struct LoadedProgram {
  LoadedProgram(const Program& program, int threads)
      : library(program), executors(program, library.entries(), threads) {}

  Library library;
  ExecutorPool executors;
};

}  // namespace

std::string to_string(const PortInfo& port) {
  const auto shape = map(port.shape, [](const PortExtent& extent) {
    return std::visit([](const auto& size) { return fmt::format("{}", size); }, extent);
  });
  return fmt::format("{}: {}[{}]", port.name, to_string(port.dtype), fmt::join(shape, ", "));
}

struct Model::State {
  ExecutorPool& executors() {
    if (!is_loaded.load(std::memory_order_acquire)) {
      const std::scoped_lock lock(loading);
      if (!loaded) loaded = std::make_unique<LoadedProgram>(program, threads);
      is_loaded.store(true, std::memory_order_release);
    }
    return loaded->executors;
  }

  Program program;
  int threads = 1;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;

  std::mutex loading;
  std::atomic<bool> is_loaded = false;
  std::unique_ptr<LoadedProgram> loaded;
};

Model::Model(Program program, int threads) : state_(std::make_shared<State>()) {
  validate(program);
  const FixedSizes fixed = fixed_sizes(program);
  state_->inputs = describe(program, program.inputs, fixed);
  state_->outputs = describe(program, program.outputs, fixed);
  state_->threads = resolve_threads(threads);
  state_->program = std::move(program);
}

Model Model::load(const std::filesystem::path& path, int threads) {
  threads = resolve_threads(threads);
  const Array file = map_file(path);
  try {
    return {parse_kiln_file(file), threads};
  } catch (const Error&) {
    rethrow_with_context(path.string());
  }
}

void Model::save(const std::filesystem::path& path) const { write_kiln_file(state_->program, path); }

void Model::prepare() const { state_->executors(); }

std::vector<Array> Model::run(const Feeds& feeds) const { return state_->executors().run(feeds); }

std::vector<LaunchCost> Model::profile(const Feeds& feeds) const {
  const std::vector<Instruction>& instructions = state_->program.instructions;
  std::vector<LaunchCost> by_instruction(instructions.size());
  state_->executors().run(feeds, by_instruction);

  std::vector<LaunchCost> costs;
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (std::holds_alternative<Launch>(instructions[i])) costs.push_back(by_instruction[i]);
  }
  return costs;
}

const std::string& Model::target() const { return state_->program.target; }
int Model::threads() const { return state_->threads; }
const std::vector<PortInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<PortInfo>& Model::outputs() const { return state_->outputs; }

std::vector<DimInfo> Model::dims() const {
  const Program& program = state_->program;
  const std::vector<bool> set_by_inputs = dims_set_by_inputs(program);
  std::vector<DimInfo> dims;
  for (size_t i = 0; i < program.dims.size(); ++i) {
    const auto& [name, min, max] = program.dims[i];
    if (set_by_inputs[i]) dims.push_back({name, min, max});
  }
  return dims;
}

std::vector<LaunchInfo> Model::launches() const {
  const Program& program = state_->program;
  std::vector<LaunchInfo> launches;
  for (const Instruction& instruction : program.instructions) {
    if (const auto* launch = std::get_if<Launch>(&instruction)) {
      const Kernel& kernel = program.kernels[launch->kernel];
      launches.push_back({kernel.symbol, kernel.rules, launch->nodes});
    }
  }
  return launches;
}

MemoryInfo Model::memory() const {
  const Program& program = state_->program;
  return {.code_bytes = static_cast<int64_t>(program.code.byte_size()),
          .weight_bytes = static_cast<int64_t>(program.weights.byte_size()),
          .arena_bytes = fixed_sizes(program)[program.arena_bytes]};
}

}  // namespace kiln
