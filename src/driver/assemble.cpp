#include "driver/assemble.h"

#include <cstring>

#include "arith/simplify.h"
#include "arith/typical.h"
#include "driver/flow_writer.h"
#include "graph/memory_plan.h"
#include "support/containers.h"
#include "support/integer.h"
#include "support/memory.h"

namespace kiln {
namespace {

using runtime::Slot;

Expr bytes_of(const Buffer& buffer) {
  return element_count(concatenated(buffer.shape(), {size_of(buffer.dtype())}));
}
Expr aligned_bytes_of(const Buffer& buffer) {
  return simplify(ceil_div(bytes_of(buffer), kAlignment) * kAlignment);
}

class Assembler {
 public:
  explicit Assembler(Plan plan)
      : plan_(std::move(plan)), sizes_(program_), flow_(plan_.flow, program_, sizes_, slots_) {}

  runtime::Program run(const std::vector<CompiledKernel>& kernels, const cpu::Target& target) && {
    program_.target = target.info.name;
    program_.features = target.features;
    for (const Port& input : plan_.inputs) {
      for (const Expr& extent : filter(input.buffer.shape(), is_dim)) sizes_.declare(extent);
    }
    flow_.declare_dims();
    program_.inputs = place_ports(plan_.inputs, Slot::Kind::Input);
    program_.outputs = place_ports(plan_.outputs, Slot::Kind::Output);
    place_weights();
    place_intermediates();

    for (const auto& [condition, message] : plan_.requirements) {
      program_.instructions.emplace_back(runtime::Check{sizes_.add(condition), message});
    }
    for (size_t time = 0; time < plan_.calls.size(); ++time) {
      const Call& call = plan_.calls[time];
      flow_.advance_to(time);
      for (const Buffer& output : call.outputs) flow_.allocate(time, output, bytes_of(output));
      program_.instructions.emplace_back(launch_of(call, kernels[call.kernel]));
    }
    flow_.advance_to(plan_.calls.size());
    program_.kernels = map(kernels, &CompiledKernel::description);
    const auto objects = map(kernels, [](const CompiledKernel& kernel) { return kernel.code.code; });
    program_.code = objects.empty() ? Array(DType::U8, {0}) : cpu::link_objects(objects);
    return std::move(program_);
  }

 private:
  void add_slot(const Buffer& buffer, Slot::Kind kind, size_t port, const Expr& offset) {
    slots_.emplace(buffer, program_.slots.size());
    program_.slots.push_back({kind, static_cast<uint32_t>(port), sizes_.add(offset)});
  }

  std::vector<runtime::Port> place_ports(const std::vector<Port>& ports, Slot::Kind kind) {
    std::vector<runtime::Port> placed;
    for (const auto& [name, buffer] : ports) {
      add_slot(buffer, kind, placed.size(), 0);
      placed.push_back({name, buffer.dtype(),
                        map(buffer.shape(), [&](const Expr& extent) { return sizes_.add(extent); })});
    }
    return placed;
  }

  /// In order of use, so that a run reads them from one end to the other.
  void place_weights() {
    std::vector<std::pair<Buffer, int64_t>> offsets;
    int64_t end = 0;
    for (const Call& call : plan_.calls) {
      for (const Buffer& input : call.inputs) {
        if (!plan_.constants.contains(input) || slots_.contains(input)) continue;
        add_slot(input, Slot::Kind::Weight, 0, end);
        offsets.emplace_back(input, end);
        end = checked_add(end, aligned_bytes_of(input).as_int().value());
      }
    }
    program_.weights = Array(DType::U8, {end});
    for (const auto& [buffer, offset] : offsets) {
      // Each is released as it is copied, so that the weights are never held twice.
      const Array data = plan_.constants.extract(buffer).mapped();
      std::byte* const gap = std::copy_n(data.data(), data.byte_size(), program_.weights.data() + offset);
      std::memset(gap, 0, aligned_bytes_of(buffer).as_int().value() - data.byte_size());
    }
  }

  struct Intermediate {
    Buffer buffer;
    /// Room for whichever branch writes it.
    Expr bytes;
    Lifetime lifetime;
  };

  /// In order of first use.
  std::vector<Intermediate> find_intermediates() const {
    std::vector<Intermediate> found;
    BufferMap<size_t> numbers;
    for (size_t time = 0; time < plan_.calls.size(); ++time) {
      const Call& call = plan_.calls[time];
      for (const Buffer& buffer : concatenated(call.inputs, call.outputs)) {
        if (slots_.contains(buffer)) continue;
        const Expr bytes = aligned_bytes_of(buffer);
        if (numbers.emplace(buffer, found.size()).second) found.push_back({buffer, bytes, {time}});
        Intermediate& tensor = found[numbers.at(buffer)];
        tensor.lifetime.last = time;
        if (contains(call.outputs, buffer) && !equal(bytes, tensor.bytes))
          tensor.bytes = max(tensor.bytes, bytes);
      }
    }
    for (auto& [buffer, bytes, lifetime] : found) {
      lifetime = flow_.extended(buffer, {lifetime.first, lifetime.last, typical(bytes)});
    }
    return found;
  }

  void place_intermediates() {
    std::vector<Intermediate> tensors;
    for (const Intermediate& tensor : find_intermediates()) {
      flow_.is_late(tensor.bytes) ? flow_.place_late(tensor.buffer, tensor.lifetime)
                                  : tensors.push_back(tensor);
    }
    std::vector<Expr> ends(tensors.size());
    Expr arena = 0;
    for (const auto& [tensor, below] : plan_arena(map(tensors, &Intermediate::lifetime))) {
      Expr offset = 0;
      for (const size_t other : below) offset = max(offset, ends[other]);
      add_slot(tensors[tensor].buffer, Slot::Kind::Arena, 0, offset);
      ends[tensor] = offset + tensors[tensor].bytes;
      arena = max(arena, ends[tensor]);
      sizes_.add(arena);
    }
    program_.arena_bytes = sizes_.add(arena);
  }

  runtime::Launch launch_of(const Call& call, const CompiledKernel& kernel) {
    const std::vector<Buffer> buffers = concatenated(call.inputs, call.outputs);
    const auto in_this_call = [&](const Expr& size) {
      return sizes_.add(substitute(size, pair_up(kernel.dims, call.dims)));
    };
    Expr traffic = 0;
    for (const Buffer& buffer : buffers) traffic = traffic + bytes_of(buffer);
    return {.kernel = static_cast<uint32_t>(call.kernel),
            .buffers = map(buffers, [&](const Buffer& buffer) { return slots_.at(buffer); }),
            .dims = map(kernel.dims, in_this_call),
            .scratch_bytes = in_this_call(kernel.code.scratch_bytes),
            .worker_scratch_bytes = in_this_call(kernel.code.worker_scratch_bytes),
            .nodes = call.origins,
            .flops = sizes_.add(simplify(call.flops)),
            .bytes_moved = sizes_.add(simplify(traffic))};
  }

  Plan plan_;
  runtime::Program program_;
  SizeTable sizes_;
  BufferMap<runtime::SlotId> slots_;
  FlowWriter flow_;
};

}  // namespace

runtime::Program assemble(Plan plan, const std::vector<CompiledKernel>& kernels, const cpu::Target& target) {
  return Assembler(std::move(plan)).run(kernels, target);
}

}  // namespace kiln
