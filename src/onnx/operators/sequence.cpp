// Sequences and optionals. A sequence of known length is a `List`, whose operators only move tensors about
// while compiling. Any other, or one that is edited at a position that only a run knows, is an `ops::Ragged`.
#include "onnx/data_checks.h"
#include "onnx/operators.h"
#include "onnx/values/loop.h"
#include "onnx/values/split.h"
#include "ops/check.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// A split into more parts than this is one ragged tensor, and not a stage for each.
constexpr int64_t kLongestList = 256;

Value sequence_input(Node& node, size_t index) {
  Value sequence = node.decided_operand(index);
  if (!sequence.is_sequence()) fail("input {} must be a sequence, but is {}", index, describe_kind(sequence));
  return sequence;
}

Expr length_of(const Value& sequence) {
  const auto* list = sequence.as<List>();
  return list != nullptr ? Expr(list->elements.size()) : sequence.as<ops::Ragged>()->count();
}

/// A position from the front, which is at most `last`. By default it is that.
Expr read_position(Node& node, size_t index, const Expr& length, const Expr& last) {
  const Expr given =
      node.has_input(index) ? node.draft().settled(node.read_integer(node.scalar(index))) : last;
  ops::require((given >= -length) & (given <= last) & (last >= 0),
               "there is no position {} in a sequence of {}", given, length);
  return simplify(select(given < 0, given + length, given));
}

void check_element_type(const Value& sequence, const Tensor& element) {
  if (element.dtype() == dtype_of(sequence)) return;
  fail("a sequence of {} cannot hold {}", to_string(dtype_of(sequence)), to_string(element.dtype()));
}

/// The list, as one in which all have the rank of the element at `position`.
ops::Ragged with_rank_at(Node& node, const ops::Ragged& list, const Expr& position) {
  size_t rank = list.least_rank;
  const auto has_axis = [&](size_t axis) {
    return node.decide(node.read_truth(list.shapes(position, axis) >= 0));
  };
  while (rank < list.rank() && has_axis(rank)) ++rank;
  return ops::narrowed(list, rank);
}

size_t rank_at(Node& node, const List& list, const Expr& position) {
  std::map<size_t, Expr> has_rank;
  for (size_t i = 0; i < list.elements.size(); ++i) {
    Expr& condition = has_rank.try_emplace(list.elements[i].rank(), false).first->second;
    condition = condition | (position == i);
  }
  while (has_rank.size() > 1 && !node.decide(has_rank.begin()->second)) has_rank.erase(has_rank.begin());
  return has_rank.begin()->first;
}

Tensor element_at(Node& node, const Value& sequence, const Expr& position) {
  const auto* list = sequence.as<List>();
  if (list != nullptr && is_const(position)) return list->elements.at(position.as_int().value());
  const ops::Ragged all = as_ragged(sequence);
  const ops::Ragged alike = list != nullptr ? ops::narrowed(all, rank_at(node, *list, position))
                                            : with_rank_at(node, all, position);
  return ops::element_of(alike, position, node.count_reader());
}

Value with_element(const Value& sequence, const Expr& position, const Tensor& element) {
  check_element_type(sequence, element);
  const auto* list = sequence.as<List>();
  if (list != nullptr && list->elements.empty()) return List{list->dtype, {element}};
  if (list == nullptr || !is_const(position)) return ops::inserted(as_ragged(sequence), position, element);
  List longer = *list;
  longer.elements.insert(longer.elements.begin() + position.as_int().value(), element);
  return longer;
}

Value import_construct(Node& node) {
  const List list{node.input(0).dtype(), node.inputs()};
  ops::check_same_type(list.elements);
  return list;
}

Value import_empty(Node& node) { return List{node.type("dtype", DType::F32)}; }

Tensor import_at(Node& node) {
  const Value sequence = sequence_input(node, 0);
  // The position has no default here, so this fails if it is missing.
  node.input(1);
  const Expr length = length_of(sequence);
  return element_at(node, sequence, read_position(node, 1, length, length - 1));
}

Value import_insert(Node& node) {
  const Value sequence = sequence_input(node, 0);
  const Expr length = length_of(sequence);
  return with_element(sequence, read_position(node, 2, length, length), node.input(1));
}

Value import_erase(Node& node) {
  const Value sequence = sequence_input(node, 0);
  const Expr length = length_of(sequence);
  const Expr position = read_position(node, 1, length, length - 1);
  if (sequence.as<List>() == nullptr || !is_const(position))
    return ops::erased(as_ragged(sequence), position);
  List shorter = *sequence.as<List>();
  shorter.elements.erase(shorter.elements.begin() + position.as_int().value());
  return shorter;
}

Value split_into_chunks(const Tensor& x, size_t axis, const Expr& length) {
  ops::require(length > 0, "the length of a part must be positive, but is {}", length);
  const Expr& extent = x.shape()[axis];
  const auto count = simplify(ceil_div(extent, length)).as_int();
  if (!count || *count > kLongestList) return ops::chunks_of(x, axis, length);
  Shape lengths;
  for (int64_t i = 0; i < *count; ++i) lengths.push_back(simplify(min(length, extent - length * i)));
  return List{x.dtype(), ops::split(x, static_cast<int64_t>(axis), lengths)};
}

Value split_into_rows(const Tensor& x, size_t axis) {
  const auto count = x.shape()[axis].as_int();
  if (!count || *count > kLongestList) return ops::rows_of(ops::move_axis(x, axis, 0));
  List rows{x.dtype()};
  for (int64_t i = 0; i < *count; ++i) rows.elements.push_back(ops::row_of(x, axis, i));
  return rows;
}

Value import_split(Node& node) {
  const Tensor x = node.input(0);
  const size_t axis = ops::resolve_axis(node.integer("axis", 0), x.rank());
  const bool keeps_axis = node.flag("keepdims", true);
  if (!node.has_input(1)) return keeps_axis ? split_into_chunks(x, axis, 1) : split_into_rows(x, axis);

  const Tensor lengths = node.input(1);
  ops::check_integer(lengths, "the lengths");
  if (lengths.rank() == 0) {
    // The specification has keepdims ignored here, but exporters write unbind so, and ONNX Runtime heeds it.
    const Expr length = node.read_integer(node.scalar(1));
    return !keeps_axis && node.decide(length == 1) ? split_into_rows(x, axis)
                                                   : split_into_chunks(x, axis, length);
  }
  ops::check_rank(lengths, 1, "the lengths");
  if (const auto count = lengths.shape()[0].as_int(); count && *count <= kLongestList) {
    Shape parts;
    for (int64_t i = 0; i < *count; ++i) parts.push_back(node.read_integer(lengths(i)));
    return List{x.dtype(), ops::split(x, static_cast<int64_t>(axis), parts)};
  }
  check_range(node, lengths, 0, x.shape()[axis], "the length");
  return ops::parts_of(x, axis, ops::cast(lengths, DType::I64), node.count_reader());
}

ops::Ragged of_one_rank(Node& node, const ops::Ragged& list) {
  ops::Ragged narrow = with_rank_at(node, list, 0);
  if (list.least_rank == list.rank()) return narrow;
  const auto differs = [&](const Indices& at) {
    return cast(DType::I64, (list.shapes(at) >= 0) != (at[1] < narrow.rank()));
  };
  const Tensor count = ops::reduce_sum(compute(list.shapes.shape(), differs, "differs"), {0, 1});
  ops::require(node.read_size(count(Indices())) == 0, "the elements differ in rank");
  return narrow;
}

Tensor import_concat(Node& node) {
  const Value sequence = sequence_input(node, 0);
  const int64_t axis = node.required<int64_t>("axis");
  const bool is_new = node.flag("new_axis");
  ops::require(length_of(sequence) > 0, "the sequence is empty");
  if (const auto* list = sequence.as<List>()) {
    const auto part = [&](const Tensor& element) {
      return is_new ? ops::unsqueeze(element, {axis}) : element;
    };
    return ops::concat(map(list->elements, part), axis);
  }
  const ops::Ragged list = of_one_rank(node, as_ragged(sequence));
  if (!is_new) return ops::concatenate(list, ops::resolve_axis(axis, list.rank()), node.count_reader());
  const size_t new_axis = ops::resolve_axis(axis, list.rank() + 1);
  return ops::move_axis(ops::stack(list, node.count_reader()), 0, new_axis);
}

Outputs import_map(Node& node) {
  const Subgraph body = node.required<Subgraph>("body");
  const Expr length = length_of(sequence_input(node, 0));
  Values operands;
  for (size_t i = 0; i < node.input_count(); ++i) {
    const Value& operand = operands.emplace_back(node.decided_operand(i));
    if (!operand.is_sequence()) continue;
    ops::require(length_of(operand) == length, "its sequences have the lengths {} and {}", length,
                 length_of(operand));
  }
  const Values empty = map(
      body->outputs, [](const ValueInfo& output) { return Value(List{element_type(output.element_type)}); });

  const auto trip = [&](const Expr& step, const Values& so_far) {
    const auto argument = [&](const Value& operand) {
      return operand.is_sequence() ? Value(element_at(node, operand, step)) : operand;
    };
    const Values results =
        import_body(node, *body, node.in_every_case([&] { return map(operands, argument); }));
    return Trip{node.in_every_case([&] {
      Values longer;
      for (size_t i = 0; i < results.size(); ++i) {
        const Value sequence = node.decided(so_far[i]);
        longer.push_back(with_element(sequence, length_of(sequence),
                                      as_tensor(node.decided(results[i]), "a result of the body")));
      }
      return longer;
    })};
  };
  if (!is_const(length) || length.as_int() > kLongestList)
    return loop_over_values(node, length, empty, {}, trip);
  Values sequences = empty;
  for (int64_t i = 0; i < length.as_int(); ++i) {
    const Node::TripOfLoop counted(node, i);
    sequences = trip(i, sequences).carried;
  }
  return sequences;
}

Value import_optional(Node& node) {
  node.ignore("type");
  return node.has_input(0) ? node.operand(0) : Nothing();
}

Tensor import_has_element(Node& node) {
  Expr is_present = node.has_input(0);
  for (const auto& [condition, value] : node.has_input(0) ? alternatives_of(node.operand(0)) : Choice()) {
    if (value.as<Nothing>() != nullptr) is_present = ~condition;
  }
  return ops::full({}, is_present);
}

Value import_get_element(Node& node) {
  Value element = node.decided_operand(0);
  if (element.as<Nothing>() != nullptr) fail("the optional is absent");
  return element;
}

}  // namespace

OperatorTable sequence_operators() {
  return {
      {"ConcatFromSequence", import_concat},
      {"Optional", import_optional},
      {"OptionalGetElement", import_get_element},
      {"OptionalHasElement", import_has_element},
      {"SequenceAt", import_at},
      {"SequenceConstruct", import_construct},
      {"SequenceEmpty", import_empty},
      {"SequenceErase", import_erase},
      {"SequenceInsert", import_insert},
      {"SequenceLength",
       [](Node& node) { return ops::full({}, cast(DType::I64, length_of(sequence_input(node, 0)))); }},
      {"SequenceMap", import_map},
      {"SplitToSequence", import_split},
  };
}

}  // namespace kiln::onnx
