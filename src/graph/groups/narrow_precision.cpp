// Mixed precision: decides which float32 tensors are stored as float16. It goes through the groups in order,
// and tracks which tensors follow from a product (activations) and which may hold values beyond float16's
// range.

#include "graph/groups/narrow_precision.h"

#include <cstring>

#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr double kLargestHalf = 65504;
/// A table of embeddings is worth narrowing too, though no product reads it.
constexpr int64_t kLargeConstant = 1 << 16;

bool overflows(double value) { return std::isfinite(value) && std::abs(value) > kLargestHalf; }

/// Constants lie at any alignment.
float element_of(const Array& floats, int64_t i) {
  float value = 0;
  std::memcpy(&value, floats.data() + i * 4, sizeof(value));
  return value;
}

/// The largest finite magnitude.
double magnitude_of(const Array& floats) {
  float largest = 0;
  for (int64_t i = 0; i < floats.size(); ++i) {
    const float size = std::abs(element_of(floats, i));
    if (std::isfinite(size)) largest = std::max(largest, size);
  }
  return largest;
}

/// A bound on the magnitude of a weight that is decoded from constants.
double bound_of(const Expr& value, const BufferMap<Array>& constants) {
  const auto operand = [&](size_t i) { return bound_of(value->operands[i], constants); };
  const DType dtype = value.dtype();
  const double of_type = is_float(dtype) ? std::numeric_limits<double>::infinity()
                                         : std::exp2(traits(dtype).bits - (is_signed(dtype) ? 1 : 0));
  switch (value->op) {
    case Op::Const: return std::abs(cast(DType::F64, value)->value().real());
    case Op::Load: return dtype == DType::F32 ? magnitude_of(constants.at(value->buffer())) : of_type;
    case Op::Cast: return is_unsigned(dtype) ? of_type : operand(0);
    case Op::Add:
    case Op::Sub: return is_unsigned(dtype) ? of_type : operand(0) + operand(1);
    case Op::Mul: return operand(0) * operand(1);
    default: return of_type;
  }
}

Array to_halves(const Array& floats) {
  Array halves(DType::F16, floats.shape());
  for (int64_t i = 0; i < floats.size(); ++i) {
    halves.values<_Float16>()[i] = static_cast<_Float16>(element_of(floats, i));
  }
  return halves;
}

Buffer with_type(const Buffer& buffer, DType dtype) {
  return edited(clone(buffer, buffer.name()), [&](TensorNode& node) { node.dtype = dtype; });
}

/// `value` as float16. What was that already, if perhaps padded, is not rounded again.
Expr narrowed(const Expr& value) {
  if (is_cast_of_half(value)) return value->operands[0];
  if (value->op != Op::IfThenElse) return cast(DType::F16, value);
  return if_then_else(value->operands[0], narrowed(value->operands[1]), narrowed(value->operands[2]));
}

/// Whether it is a matmul or a convolution. A product without a sum is elementwise arithmetic, and does not
/// count: rotary embeddings get their angles that way, and need every digit.
bool is_product(const Stage& stage) {
  const auto contraction = match_contraction(stage);
  return contraction && contraction->pattern() != Pattern::Reduction && !contraction->steps().empty();
}

/// Whether the value goes as a power or an exponential, which takes ordinary numbers out of float16's range.
bool stretches(const Expr& value) {
  switch (value->op) {
    case Op::Exp:
    case Op::Pow: return true;
    case Op::Mul:
      if (equal(value->operands[0], value->operands[1])) return true;
      [[fallthrough]];
    case Op::Add:
    case Op::Sub:
    case Op::Neg: return std::ranges::any_of(value->operands, stretches);
    case Op::Div: return stretches(value->operands[0]);
    default: return false;
  }
}

class Narrower {
 public:
  Narrower(std::vector<Group>& groups, Graph& graph, HalfUse use, const BufferSet& split_products)
      : groups_(groups), graph_(graph), use_(use), split_products_(split_products) {
    for (const Group& group : groups) {
      for (const Stage& stage : group.stages) {
        // A result that is only laid out anew on its way out should keep the digits and the range of its
        // type.
        const bool delivers = group.stages.size() == 1 && stage.is_map() && stage.value()->op == Op::Load &&
                              graph.is_read_outside(stage.output());
        const std::vector<Buffer> inputs = stage.inputs();
        if (is_product(stage)) factors_.insert(inputs.begin(), inputs.end());
        if (split_products.contains(stage.output())) fixed_.insert(inputs.begin(), inputs.end());
        if (pattern_of(stage) == Pattern::Reduction) terms_.insert(inputs.begin(), inputs.end());
        if (!stage.is_definition() || delivers) fixed_.insert(inputs.begin(), inputs.end());
        if (const auto product = match_contraction(stage)) {
          note_decoding(product->left, stage.output());
          note_decoding(product->right, stage.output());
        }
      }
    }
  }

  void run() {
    std::vector<Buffer> constants = map(graph_.constants, [](const auto& entry) { return entry.first; });
    std::ranges::sort(constants, {}, [](const Buffer& buffer) { return buffer->id; });
    for (const Buffer& buffer : constants) {
      const Array data = graph_.constants.at(buffer);
      if (buffer.dtype() != DType::F32) continue;
      if (overflows(magnitude_of(data))) {
        large_.insert(buffer);
      } else if (may_narrow(buffer) && (factors_.contains(buffer) || data.size() >= kLargeConstant)) {
        graph_.constants.erase(buffer);
        graph_.constants.emplace(narrow(buffer), to_halves(data));
      }
    }
    for (Group& group : groups_) {
      if (group.stages[0].is_definition()) narrow(group);
    }
  }

 private:
  /// A scale is often too small for float16, and the weight that it makes may be too large.
  void note_decoding(const Operand& operand, const Buffer& product) {
    for (const Expr& side : operand.side_loads) fixed_.insert(side->buffer());
    const auto is_constant = [&](const Expr& load) { return graph_.constants.contains(load->buffer()); };
    const bool is_weight = operand.is_decoded() && std::ranges::all_of(loads_of(operand.value), is_constant);
    if (is_weight && !(bound_of(operand.value, graph_.constants) <= kLargestHalf)) large_.insert(product);
  }

  bool may_narrow(const Buffer& buffer) const {
    return buffer.dtype() == DType::F32 && !large_.contains(buffer) && !fixed_.contains(buffer) &&
           !graph_.is_read_outside(buffer);
  }

  const Buffer& narrow(const Buffer& buffer) { return halves_[buffer] = with_type(buffer, DType::F16); }

  /// Whether a large constant reaches the value other than as a bound, or through a function that tames it.
  bool may_be_large(const Expr& value) const {
    bool found = false;
    search(value, [&](const Expr& node) {
      found |= node->op == Op::Load && large_.contains(node->buffer());
      for (const Expr& operand : node->operands) {
        const bool is_bound = node->op == Op::Min || node->op == Op::Max;
        found |=
            !is_bound && is_const(operand) && is_float(operand.dtype()) && overflows(operand->value().real());
      }
      return is_float(node.dtype()) && !has(node->op, OpFlag::TamesLargeValues);
    });
    return found;
  }

  void narrow(Group& group) {
    const auto is_active = [&](const Stage& stage) {
      return pattern_of(stage) == Pattern::Window || is_product(stage) ||
             std::ranges::any_of(stage.inputs(),
                                 [&](const Buffer& input) { return activations_.contains(input); });
    };
    if (std::ranges::any_of(group.stages, is_active)) {
      activations_.insert(group.results.begin(), group.results.end());
    }

    // A result that is itself a total, as of a global pool, keeps its range.
    const auto narrows_result = [&](const Buffer& result) {
      const auto sums_up = [&](const Stage& stage) {
        return pattern_of(stage) == Pattern::Reduction && !split_products_.contains(stage.output()) &&
               typical_count(stage.axes) >= typical(element_count(result.shape()));
      };
      return (activations_.contains(result) || factors_.contains(result)) &&
             std::ranges::none_of(group.stages, sums_up);
    };

    std::vector<Stage> stages;
    for (Stage stage : group.stages) {
      const Buffer output = stage.output();
      const bool is_large =
          large_.contains(output) ||
          std::ranges::any_of(stage.values(), [&](const Expr& value) { return may_be_large(value); });
      if (is_large) large_.insert(output);
      if (terms_.contains(output) && stage.is_map() && stretches(stage.value())) fixed_.insert(output);
      const bool pads_floats = is_padding(stage) && !halves_.contains(stage.value()->operands[1]->buffer());
      const bool pads_halves = is_padding(stage) && !pads_floats;
      const bool is_wanted = contains(group.results, output)
                                 ? narrows_result(output)
                                 : pads_halves || (factors_.contains(output) && !pads_floats);
      stage.rewrite_exprs([&](const Expr& node) {
        const bool is_half = node->op == Op::Load && halves_.contains(node->buffer());
        return is_half ? cast(node.dtype(), halves_.at(node->buffer())(node->operands)) : node;
      });
      if (is_product(stage) && output.dtype() == DType::F32 && !is_large) narrow_product(stage);
      store(std::move(stage), is_wanted && may_narrow(output), output, stages);
    }
    group.stages = std::move(stages);
    for (Buffer& result : group.results) result = halves_.contains(result) ? halves_.at(result) : result;
  }

  void narrow_product(Stage& stage) const {
    const Contraction product = match_contraction(stage).value();
    const Expr left = narrowed(product.left.value);
    const Expr right = narrowed(product.right.value);
    if (use_ == HalfUse::Sums) {
      stage.value() = left * right;
      stage.reduction().reducer = simple_reducer(Op::Add, DType::F16);
    } else if (use_ == HalfUse::Operands && !product.rows().empty() && !product.columns().empty()) {
      stage.value() = cast(DType::F32, left) * cast(DType::F32, right);
    }
  }

  /// A reduction keeps its sums in their own type, so a map must follow it to store them in another.
  void store(Stage stage, bool as_half, const Buffer& output, std::vector<Stage>& stages) {
    if (stage.outputs.size() > 1) return stages.push_back(std::move(stage));
    const Buffer stored = as_half ? narrow(output) : output;
    const DType computed = stage.value().dtype();
    stage.outputs = {stored};
    if (computed != stored.dtype() && !stage.is_map()) {
      stage.outputs = {with_type(output, computed)};
      stages.push_back(stage);
      stage = {.outputs = {stored},
               .axes = stage.axes,
               .body = Stage::Map{stage.output()(vars_of(stage.axes))},
               .origins = stage.origins};
    }
    if (computed != stored.dtype()) {
      stage.value() = as_half ? narrowed(stage.value()) : cast(stored.dtype(), stage.value());
    }
    stages.push_back(std::move(stage));
  }

  std::vector<Group>& groups_;
  Graph& graph_;
  HalfUse use_;
  const BufferSet& split_products_;
  /// What products read.
  BufferSet factors_;
  /// What other reductions read.
  BufferSet terms_;
  /// The tensors that must keep their types.
  BufferSet fixed_;
  /// What follows from a product.
  BufferSet activations_;
  /// What may overflow.
  BufferSet large_;
  BufferMap<Buffer> halves_;
};

}  // namespace

void narrow_precision(std::vector<Group>& groups, Graph& graph, HalfUse use,
                      const BufferSet& split_products) {
  Narrower(groups, graph, use, split_products).run();
}

}  // namespace kiln
