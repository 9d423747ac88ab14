// If, Loop and Scan. Their subgraphs are imported into nested drafts, which the host program runs.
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

template <typename Item>
std::vector<Item> part_of(const std::vector<Item>& items, size_t begin, size_t end) {
  return {items.begin() + static_cast<ptrdiff_t>(begin), items.begin() + static_cast<ptrdiff_t>(end)};
}

Tensors inputs_from(Node& node, size_t first) {
  Tensors inputs;
  for (size_t i = first; i < node.input_count(); ++i) inputs.push_back(node.input(i));
  return inputs;
}

Expr only_truth(const Tensor& x) {
  if (x.dtype() != DType::Bool) fail("the condition must be bool, but is {}", to_string(x.dtype()));
  ops::require(element_count(x.shape()) == 1, "the condition must have one element, but has the shape {}",
               x.shape());
  return x(Indices(x.rank(), 0));
}

/// A condition as an expression over dimensions. A model is not specialised on one: it runs either way.
Expr read_condition(Node& node, size_t index) {
  return simplify(node.read_truth(only_truth(node.input(index))));
}

Outputs import_if(Node& node) {
  const Subgraph then = node.required<Subgraph>("then_branch");
  const Subgraph otherwise = node.required<Subgraph>("else_branch");
  return node.import_subgraph(node.decide(read_condition(node, 0)) ? *then : *otherwise, {});
}

/// Reduces a result of a body to one tensor, for a scan output or a state, whose rank cannot change between
/// trips. `beginning` is the `next_id()` from just before the loop. A choice that depends only on older
/// dimensions is the same in all trips, and is decided. Of any that remains, every trip must take the highest
/// rank.
Tensor of_one_rank(Node& node, const Value& result, int64_t beginning) {
  for (const Alternative& each : alternatives_of(result)) {
    if (!uses_dim_since(each.condition, beginning)) node.decide(each.condition);
  }
  const Choice choice = alternatives_of(still_possible(node.draft(), result, node.label()));
  const auto rank = [](const Alternative& each) { return as_tensor(each.value, "a scan output").rank(); };
  const size_t highest = std::ranges::max(map(choice, rank));
  const Choice kept = filter(choice, [&](const Alternative& each) { return rank(each) == highest; });
  Expr holds = false;
  for (const Alternative& each : kept) holds = holds | each.condition;
  ops::require(holds, "a scan output or a state must have rank {} in every trip", highest);
  node.draft().assume(holds);
  return collapse(node.draft(), kept, tensors_of, node.label())[0];
}

Tensors of_one_rank(Node& node, const Values& results, int64_t beginning) {
  return map(results, [&](const Value& result) { return of_one_rank(node, result, beginning); });
}

// Like ONNX Runtime and ONNX's reference, this heeds the body's condition even if the node is given none.
Outputs import_loop(Node& node) {
  const Subgraph graph = node.required<Subgraph>("body");
  Values initial;
  for (size_t i = 2; i < node.input_count(); ++i) initial.push_back(node.operand(i));
  if (graph->outputs.size() <= initial.size()) {
    fail("its body has {} outputs, for a condition and {} carried values", graph->outputs.size(),
         initial.size());
  }
  const Expr limit = node.has_input(0) ? node.read_integer(node.scalar(0)) : Expr(kEndless);
  const Expr trips = node.has_input(1) ? select(read_condition(node, 1), limit, 0) : limit;

  // Older exporters declare the body's first two inputs as lists of one element.
  const auto argument = [&](size_t position, const Expr& value) {
    const bool is_list = position < graph->inputs.size() && graph->inputs[position].shape &&
                         graph->inputs[position].shape->size() == 1;
    return ops::full(Shape(is_list ? 1 : 0, 1), value);
  };
  const auto as_scalar = [](const Value& condition) {
    return Tensors{ops::full({}, only_truth(as_tensor(condition, "the condition")))};
  };
  const int64_t beginning = next_id();
  const auto rows = part_of(graph->outputs, 1 + initial.size(), graph->outputs.size());
  return loop_over_values(node, trips, initial, rows, [&](const Expr& step, const Values& carried) {
    const Values arguments = concatenated(Values{argument(0, step), argument(1, true)}, carried);
    const Values left = import_body(node, *graph, arguments);
    return Trip{.carried = part_of(left, 1, 1 + carried.size()),
                .rows = of_one_rank(node, part_of(left, 1 + carried.size(), left.size()), beginning),
                .goes_on = collapse(node.draft(), left[0], as_scalar, node.label())[0](Indices())};
  });
}

/// An attribute with an entry for each of `count` tensors; zeros by default.
Ints one_for_each(Node& node, std::string_view name, size_t count) {
  Ints entries = node.find<Ints>(name).value_or(Ints(count, 0));
  if (entries.size() != count) fail("'{}' has {} entries, not {}", name, entries.size(), count);
  return entries;
}

/// The extent that each tensor has along its axis.
Expr common_length(const Tensors& tensors, const Ints& axes) {
  Expr length;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Expr& extent = tensors[i].shape()[ops::resolve_axis(axes[i], tensors[i].rank())];
    if (!length.defined()) length = extent;
    ops::require(extent == length, "its inputs have the lengths {} and {}", length, extent);
  }
  return length;
}

struct Scan {
  Subgraph body;
  size_t state_count;
  /// For each sequence.
  Ints axes;
  Ints directions;
};

/// `operands` are the states, and then the sequences.
Tensors run_scan(Node& node, const Scan& scan, const Tensors& operands, const Expr& length) {
  const int64_t beginning = next_id();
  return node.loop(length, part_of(operands, 0, scan.state_count), [&](const Expr& step, Tensors arguments) {
    for (size_t i = 0; i < scan.axes.size(); ++i) {
      const Tensor& sequence = operands[scan.state_count + i];
      const Expr position = scan.directions[i] != 0 ? length - 1 - step : step;
      arguments.push_back(
          node.add(ops::row_of(sequence, ops::resolve_axis(scan.axes[i], sequence.rank()), position)));
    }
    const Tensors results =
        of_one_rank(node, node.import_subgraph(*scan.body, {arguments.begin(), arguments.end()}), beginning);
    return Iteration{part_of(results, 0, scan.state_count),
                     part_of(results, scan.state_count, results.size())};
  });
}

// In opset 8 every tensor has a batch axis, and each sequence of the batch may have a length of its own.
Outputs scan_batch(Node& node, const Scan& scan, const Tensors& operands) {
  const Expr batch = common_length(operands, Ints(operands.size(), 0));
  const Expr longest =
      common_length(part_of(operands, scan.state_count, operands.size()), Ints(scan.axes.size(), 1));
  const Tensor lengths = node.optional_input(0);
  if (lengths.defined()) {
    ops::check_rank(lengths, 1, "the lengths");
    ops::require(lengths.shape()[0] == batch, "there are {} lengths for a batch of {}", lengths.shape()[0],
                 batch);
    check_range(node, lengths, 0, longest, "the length");
  }
  return node.loop(batch, {}, [&](const Expr& item, const Tensors&) {
    const Expr length = lengths.defined() ? node.read_size(cast(DType::I64, lengths(item))) : longest;
    ops::require(length <= longest, "a length is above that of the sequences, {}", longest);
    Tensors results =
        run_scan(node, scan, map(operands, [&](const Tensor& x) { return ops::row_of(x, 0, item); }), length);
    for (Tensor& stack : std::span(results).subspan(scan.state_count)) {
      const auto padded = [&](const Indices& at) {
        return if_then_else(at[0] < stack.shape()[0], stack(at), constant(stack.dtype(), 0));
      };
      stack = compute(ops::spliced(stack.shape(), 0, 1, {longest}), padded, "pad");
    }
    return Iteration{.rows = results};
  });
}

Outputs import_scan(Node& node) {
  const bool has_batch = node.opset() < 9;
  const Tensors operands = inputs_from(node, has_batch ? 1 : 0);
  const auto count = static_cast<size_t>(node.required<int64_t>("num_scan_inputs"));
  if (count == 0 || count > operands.size()) fail("num_scan_inputs must be from 1 to {}", operands.size());
  const Scan scan{
      .body = node.required<Subgraph>("body"),
      .state_count = operands.size() - count,
      .axes = has_batch ? Ints(count, 0) : one_for_each(node, "scan_input_axes", count),
      .directions = one_for_each(node, has_batch ? "directions" : "scan_input_directions", count)};
  if (scan.body->outputs.size() < scan.state_count) {
    fail("its body has {} outputs for {} states", scan.body->outputs.size(), scan.state_count);
  }
  if (has_batch) return scan_batch(node, scan, operands);

  const Expr length = common_length(part_of(operands, scan.state_count, operands.size()), scan.axes);
  Tensors results = run_scan(node, scan, operands, length);
  const Ints axes = one_for_each(node, "scan_output_axes", results.size() - scan.state_count);
  const Ints directions = one_for_each(node, "scan_output_directions", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Tensor& stack = results[scan.state_count + i];
    const size_t axis = ops::resolve_axis(axes[i], stack.rank());
    stack = ops::move_axis(directions[i] != 0 ? ops::reverse(stack, 0) : stack, 0, axis);
  }
  return results;
}

}  // namespace

OperatorTable control_operators() {
  return {{"If", import_if}, {"Loop", import_loop}, {"Scan", import_scan}};
}

}  // namespace kiln::onnx
