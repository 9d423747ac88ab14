#include "host/assemble.h"

#include "arith/simplify.h"
#include "compute/dot.h"
#include "host/slot_placer.h"
#include "support/containers.h"
#include "support/memory.h"

namespace kiln {
namespace {

/// Whether an index of the load is itself read from a tensor.
bool is_lookup(const Expr& load) {
  return std::ranges::any_of(load->operands, [](const Expr& index) { return !loads_of(index).empty(); });
}

/// The memory traffic that profiles report. A tensor counts whole, unless it is a table such as an embedding,
/// where only the elements that are looked up count.
Expr bytes_moved(const Buffer& buffer, const Group& group) {
  std::optional<Expr> lookups;
  for (const Stage& stage : group.stages) {
    for (const Expr& load : stage.loads()) {
      if (load->buffer() != buffer) continue;
      if (!stage.is_map() || !is_lookup(load)) return bytes_of(buffer);
      lookups = lookups.value_or(0) + element_count(extents_of(stage.axes));
    }
  }
  return lookups ? min(bytes_of(buffer), *lookups * int64_t{size_of(buffer.dtype())}) : bytes_of(buffer);
}

class Assembler {
 public:
  Assembler(Plan plan, const std::vector<std::vector<EntryPoint>>& code)
      : plan_(std::move(plan)), code_(code), sizes_(program_), flow_(plan_, program_, sizes_, slots_) {}

  runtime::Program run(const Target& target) && {
    program_.target = target.info().name;
    program_.defaults = plan_.defaults;
    for (const Port& input : concatenated(plan_.inputs, map(plan_.states, &State::input))) {
      for (const Expr& extent : filter(input.buffer.shape(), is_dim)) sizes_.declare(extent);
    }
    flow_.declare_dims();
    const std::vector<EntryPoint> entries = number_entries();
    const auto arguments = map(plan_.calls, [&](const Call& call) { return arguments_of(call); });
    for (size_t time = 0; time < plan_.calls.size(); ++time) {
      append(plan_.calls[time].allocations, arguments[time].temporaries);
    }
    const int64_t alignment = target.info().is_gpu ? runtime::kDeviceAlignment : int64_t{kAlignment};
    SlotPlacer(program_, sizes_, slots_, alignment).place(plan_, flow_);

    flow_.begin();
    for (size_t time = 0; time < plan_.calls.size(); ++time) write_call(time, arguments[time]);
    flow_.advance_to(plan_.calls.size());
    target.link(entries, program_);
    return std::move(program_);
  }

 private:
  /// For each kernel, the element type of the factors of its first product. It is empty if there is no
  /// product.
  std::vector<std::string> find_factor_types() const {
    std::vector<std::string> types(plan_.kernels.size());
    for (const Call& call : plan_.calls) {
      for (const Dispatch& dispatch : call.dispatches) {
        for (const Stage& stage : call.group.stages) {
          std::string& name = types[dispatch.kernel];
          if (const auto type = name.empty() ? factor_type(stage) : std::nullopt) name = to_string(*type);
        }
      }
    }
    return types;
  }

  /// Lays all the kernels' entry points end to end, as the program numbers them.
  std::vector<EntryPoint> number_entries() {
    const std::vector<std::string> factor_types = find_factor_types();
    std::vector<EntryPoint> entries;
    for (size_t i = 0; i < code_.size(); ++i) {
      first_entries_.push_back(entries.size());
      for (const EntryPoint& entry : code_[i]) {
        runtime::Kernel& description = entries.emplace_back(entry).description;
        description.rules = plan_.kernels[i].rules;
        description.factor_type = factor_types[i];
      }
    }
    return entries;
  }

  struct Arguments {
    /// For each dispatch, from its kernel's buffers to those of the call.
    std::vector<BufferMap<Buffer>> buffers;
    /// The tensors that pass between the launches of one kernel. Each call gets its own.
    std::vector<Buffer> temporaries;
  };

  Arguments arguments_of(const Call& call) const {
    Arguments arguments;
    const std::vector<Buffer> given = concatenated(call.inputs, call.outputs);
    for (const Dispatch& dispatch : call.dispatches) {
      const Kernel& kernel = plan_.kernels[dispatch.kernel];
      BufferMap<Buffer>& buffers = arguments.buffers.emplace_back();
      for (size_t i = 0; const Buffer& parameter : kernel.function.parameters()) {
        buffers.emplace(parameter, given[i++]);
      }
      for (const EntryPoint& entry : code_[dispatch.kernel]) {
        for (const Buffer& buffer : concatenated(entry.inputs, entry.outputs)) {
          if (buffers.contains(buffer)) continue;
          buffers[buffer] =
              arguments.temporaries.emplace_back(edited(clone(buffer, buffer.name()), [&](TensorNode& node) {
                node.shape = substitute(node.shape, pair_up(kernel.dims, dispatch.dims));
              }));
        }
      }
    }
    return arguments;
  }

  void write_call(size_t time, const Arguments& arguments) {
    const Call& call = plan_.calls[time];
    flow_.advance_to(time);
    for (const Buffer& tensor : call.allocations) flow_.allocate(tensor, bytes_of(tensor));
    for (size_t i = 0; i < call.dispatches.size(); ++i) {
      const Dispatch& dispatch = call.dispatches[i];
      const size_t count = code_[dispatch.kernel].size();
      // A call with a kernel for each range of sizes branches over those that do not apply.
      if (!is_true(dispatch.condition)) {
        program_.instructions.emplace_back(
            runtime::Branch{sizes_.add(dispatch.condition), static_cast<uint32_t>(count)});
      }
      for (size_t entry = 0; entry < count; ++entry) {
        program_.instructions.emplace_back(launch_of(call, dispatch, entry, arguments.buffers[i]));
      }
    }
  }

  runtime::Launch launch_of(const Call& call, const Dispatch& dispatch, size_t number,
                            const BufferMap<Buffer>& arguments) {
    const EntryPoint& entry = code_[dispatch.kernel][number];
    const std::vector<Expr>& dims = plan_.kernels[dispatch.kernel].dims;
    const auto in_this_call = [&](const Expr& size) {
      return sizes_.add(substitute(size, pair_up(dims, dispatch.dims)));
    };
    const auto buffers =
        map(concatenated(entry.inputs, entry.outputs), [&](const Buffer& own) { return arguments.at(own); });
    const auto describe = [&](const Buffer& own) {
      const Buffer& tensor = arguments.at(own);
      return runtime::Operand{tensor.dtype(),
                              map(tensor.shape(), [&](const Expr& extent) { return sizes_.add(extent); })};
    };
    Expr traffic = 0;
    for (const Buffer& buffer : buffers) traffic = traffic + bytes_moved(buffer, call.group);
    return {.kernel = static_cast<uint32_t>(first_entries_[dispatch.kernel] + number),
            .buffers =
                map(buffers, [&](const Buffer& buffer) { return slots_.at(plan_.storage.owner_of(buffer)); }),
            .dims = map(dims, in_this_call),
            .scratch_bytes = in_this_call(entry.scratch_bytes),
            .worker_scratch_bytes = in_this_call(entry.worker_scratch_bytes),
            .grid = {in_this_call(entry.grid[0]), in_this_call(entry.grid[1]), in_this_call(entry.grid[2])},
            .nodes = call.origins,
            .flops = sizes_.add(number == 0 ? simplify(call.flops) : 0),
            .bytes_moved = sizes_.add(simplify(traffic)),
            .reads = map(entry.inputs, describe),
            .writes = map(entry.outputs, describe)};
  }

  Plan plan_;
  const std::vector<std::vector<EntryPoint>>& code_;
  /// For each kernel, where its entry points start among the program's.
  std::vector<size_t> first_entries_;
  runtime::Program program_;
  SizeWriter sizes_;
  BufferMap<runtime::SlotId> slots_;
  FlowWriter flow_;
};

}  // namespace

runtime::Program assemble(Plan plan, const std::vector<std::vector<EntryPoint>>& code, const Target& target) {
  return Assembler(std::move(plan), code).run(target);
}

}  // namespace kiln
