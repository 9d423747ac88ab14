#include "plan/unnest.h"

#include <map>

#include "ir/printer.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

class Unnester {
 public:
  explicit Unnester(FunctionRef<std::vector<Group>(Graph&)> optimize) : optimize_(optimize) {}

  Unnested run(Graph graph) && {
    add_stages(std::move(graph));
    return std::move(result_);
  }

 private:
  template <typename Action>
  void mark(const Action& action) {
    result_.markers.push_back({result_.work.size(), action});
  }

  void add(const std::vector<HostStep>& steps) {
    for (const HostStep& step : steps) std::visit([&](const auto& kind) { add(kind); }, step.kind());
  }

  void add(const Requirement& requirement) { mark(requirement); }
  void add(const SizeRead& read) { mark(read); }
  void add(const StateUpdate& update) { mark(update); }
  void add(const Branch& branch) { add_body({branch.condition}, branch.body); }
  void add(const Repeat& loop) { add_body({loop.condition, loop.counter}, loop.body); }

  void add(const Graph& graph) {
    for (const Requirement& requirement : graph.requirements) mark(requirement);
    add_stages(graph);
  }

  void add_body(const BodyStart& start, const std::vector<HostStep>& body) {
    mark(start);
    add(body);
    mark(BodyEnd{});
  }

  void add_stages(Graph graph) {
    std::vector<Group> groups = optimize_(graph);
    share_constants(std::move(graph.constants), groups);
    const std::vector<Buffer> inputs = map(graph.inputs, &Port::buffer);
    BufferSet has_memory(inputs.begin(), inputs.end());
    for (Group& group : groups) {
      if (group.is_host()) {
        add(steps_of(group.stages[0]));
        continue;
      }
      std::vector<Buffer> allocations;
      for (const Buffer& result : group.results) {
        const Buffer base = graph.storage.of(result).base;
        if (has_memory.insert(base).second) allocations.push_back(base);
      }
      group.map_buffers([&](const Buffer& tensor) { return graph.storage.as_stored(tensor); });
      result_.work.push_back({std::move(group), std::move(allocations)});
    }
    result_.storage.merge(std::move(graph.storage));
  }

  /// The two branches of a decoder pack the same weights in the same way, and the file needs them once.
  void share_constants(BufferMap<Array> constants, std::vector<Group>& groups) {
    BufferMap<Buffer> twins;
    for (const auto& [buffer, data] : constants) {
      if (const auto twin = find_twin(buffer, data)) twins.emplace(buffer, *twin);
    }
    std::erase_if(constants, [&](const auto& entry) { return twins.contains(entry.first); });
    for (const auto& [buffer, data] : constants) by_size_[data.byte_size()].emplace(buffer->id, buffer);
    result_.constants.merge(constants);
    if (twins.empty()) return;
    for (Group& group : groups) {
      group.map_buffers(
          [&](const Buffer& buffer) { return twins.contains(buffer) ? twins.at(buffer) : buffer; });
    }
  }

  std::optional<Buffer> find_twin(const Buffer& buffer, const Array& data) {
    for (const auto& [id, other] : by_size_[data.byte_size()]) {
      const Array& earlier = result_.constants.at(other);
      if (other.dtype() == buffer.dtype() && other->scope == buffer->scope &&
          other->panel_width == buffer->panel_width && equal(other.shape(), buffer.shape()) &&
          text_of(bytes_of(earlier)) == text_of(bytes_of(data))) {
        return other;
      }
    }
    return std::nullopt;
  }

  FunctionRef<std::vector<Group>(Graph&)> optimize_;
  Unnested result_;
  /// The constants so far, by their size in bytes and then in order of creation.
  std::map<size_t, std::map<int64_t, Buffer>> by_size_;
};

}  // namespace

Unnested unnest(Graph graph, FunctionRef<std::vector<Group>(Graph&)> optimize) {
  return Unnester(optimize).run(std::move(graph));
}

std::string to_string(const Marker& marker) {
  return std::visit(
      Overloaded{
          [](const Requirement& check) { return fmt::format("check {}", to_string(check.condition)); },
          [](const SizeRead& read) {
            return fmt::format("read {} from {}", to_string(read.dim), quote_name(read.source.name()));
          },
          [](const StateUpdate& update) {
            return fmt::format("update {} to {}", quote_name(update.state.name()), to_string(update.shape));
          },
          [](const BodyStart& start) {
            if (!start.counter.defined()) return fmt::format("if {} {{", to_string(start.condition));
            return fmt::format("for {} while {} {{", to_string(start.counter), to_string(start.condition));
          },
          [](const BodyEnd&) { return std::string("}"); }},
      marker.action);
}

}  // namespace kiln
