// What the draft can tell of a value that decides a size, and how it reads the rest at run time.
#include "arith/simplify.h"
#include "graph/draft/draft.h"
#include "graph/passes/passes.h"
#include "support/containers.h"
#include "support/scope_exit.h"

namespace kiln {

/// In an order that can run, and ending with the buffer itself.
std::vector<Buffer> GraphDraft::tensors_behind(const Buffer& buffer) const {
  std::vector<Buffer> found = {buffer};
  BufferSet seen = {buffer};
  for (size_t i = 0; i < found.size(); ++i) {
    const Stage* stage = producer(found[i]);
    if (stage == nullptr) continue;
    append(found, filter(stage->inputs(), [&](const Buffer& input) { return seen.insert(input).second; }));
  }
  std::ranges::sort(found, {},
                    [&](const Buffer& item) { return std::pair(find_definition(item)->order, item->id); });
  return found;
}

bool GraphDraft::is_model_input(const Buffer& buffer) const {
  if (outer_ != nullptr) return outer_->is_model_input(buffer);
  return std::ranges::find(graph_.inputs, buffer, &Port::buffer) != graph_.inputs.end();
}

std::vector<Buffer> GraphDraft::inputs_behind(const Tensor& tensor) {
  return filter(tensors_behind(tensor), [&](const Buffer& buffer) { return is_model_input(buffer); });
}

std::vector<Buffer> GraphDraft::inputs_deciding(const Expr& size) const {
  if (outer_ != nullptr) return outer_->inputs_deciding(size);
  std::vector<Buffer> deciding;
  for (const Expr& dimension : variables_of(size)) {
    const auto has_it = [&](const Port& input) {
      return index_of(input.buffer.shape(), dimension) < input.buffer.rank();
    };
    const auto input = std::ranges::find_if(graph_.inputs, has_it);
    if (input == graph_.inputs.end()) return {};
    append_unique(deciding, input->buffer);
  }
  return deciding;
}

/// The data of a tensor that follows from constants alone.
const Array& GraphDraft::folded(const Buffer& buffer) {
  GraphDraft& owner = *find_definition(buffer)->owner;
  if (producer(buffer) == nullptr) return owner.graph_.constants.at(buffer);
  if (!owner.folded_.contains(buffer)) {
    Graph part;
    for (const Buffer& source : tensors_behind(buffer)) {
      const Stage* stage = producer(source);
      if (stage == nullptr) {
        part.constants.emplace(source, folded(source));
      } else if (part.stages.empty() || part.stages.back().output() != stage->output()) {
        part.stages.push_back(*stage);
      }
    }
    fold_constants(part);
    owner.folded_.emplace(buffer, part.constants.at(buffer));
  }
  return owner.folded_.at(buffer);
}

const Array* GraphDraft::fixed_data(const Tensor& tensor) {
  return find_definition(tensor)->is_fixed ? &folded(tensor) : nullptr;
}

std::optional<Expr> GraphDraft::unfold(const Expr& element) {
  const auto definition = [&](const Expr& node) {
    const Stage* stage = node->op == Op::Load ? producer(node->buffer()) : nullptr;
    return stage != nullptr && stage->is_map() ? stage->value_at(node->operands) : node;
  };
  Expr value = element;
  for (int step = 0; step < kLongestUnfolding && value->size <= kLargestTracked; ++step) {
    const Expr before = std::exchange(value, rewrite(value, definition));
    if (identical(value, before)) return value;
  }
  return std::nullopt;
}

Expr GraphDraft::trace_load(const Expr& element) {
  const Buffer& buffer = element->buffer();
  const auto count = element_count(buffer.shape()).as_int();
  const auto position = simplify(linearize(element->operands, buffer.shape())).as_int();
  // A read that a guard keeps from running may be out of bounds.
  if (!count || !position || *position < 0 || *position >= *count) return element;
  if (find_definition(buffer)->is_fixed) {
    const DType dtype = buffer.dtype();
    return make_const(dtype, read_scalar(dtype, folded(buffer).data() + *position * size_of(dtype)));
  }
  if (const auto* elements = find_elements(buffer, kMaxTracked)) return (*elements)[*position];
  const Stage* stage = producer(buffer);
  if (stage == nullptr || !stage->is_map() || *count > kMaxTracked) return element;
  if (!traces_.contains(element)) {
    if (trace_length_ == kLongestTrace) return element;
    ++trace_length_;
    const ScopeExit leave([&] { --trace_length_; });
    const Indices point = delinearize(int_constant(DType::I64, *position), buffer.shape());
    const Expr traced = trace(stage->value_at(point));
    traces_.emplace(element, traced->size > kLargestTracked ? element : traced);
  }
  return traces_.at(element);
}

Expr GraphDraft::trace(const Expr& value) {
  const Expr traced = rewrite(
      simplify(value), [&](const Expr& node) { return node->op == Op::Load ? trace_load(node) : node; });
  return cast(value.dtype(), simplify(traced));
}

std::string GraphDraft::size_name(const std::string& origin) {
  if (outer_ != nullptr) return outer_->size_name(origin);
  const int count = ++sizes_by_origin_[origin];
  return count == 1 ? origin + "_size" : fmt::format("{}_size_{}", origin, count);
}

Expr GraphDraft::read_size(const Expr& value, int64_t min, int64_t max, const std::string& origin) {
  const Tensor scalar = add({compute({}, [&](const Indices&) { return value; }, "size")}, origin)[0];
  Expr traced = trace(scalar(Indices()));
  if (is_size(traced)) return traced;
  for (const GraphDraft* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->sizes_.find(traced); found != scope->sizes_.end()) return found->second;
  }
  // Unlike an input's dimension, this one may be negative: it may be the end of a slice.
  const Expr size = make_node(Op::Var, kIndex, {}, Variable{next_id(), size_name(origin), true, min, max});
  read_into(size, scalar, origin);
  return sizes_[traced] = size;
}

void GraphDraft::read_into(const Expr& size, const Tensor& scalar, const std::string& origin) {
  read_sizes_.push_back(size);
  add_control({SizeRead{as_port(scalar), size}}, {}, origin);
}

}  // namespace kiln
