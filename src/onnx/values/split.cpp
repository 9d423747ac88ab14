#include "onnx/values/split.h"

#include "graph/draft/control_flow.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::onnx {
namespace {

/// Whether both are known lists of integers, of different lengths: the shapes of tensors of two ranks, say.
/// They stay apart as a choice, since one tensor would have an open length, which no Reshape could use.
bool are_different_lists(Fork& paths, const Value& a, const Value& b) {
  const auto is_known = [&](bool side, const Tensor& x) {
    return is_integer(x.dtype()) && (is_empty(x) || known_sizes(paths.side(side), x));
  };
  const Tensor* const first = a.as<Tensor>();
  const Tensor* const second = b.as<Tensor>();
  return first != nullptr && !equal(first->shape(), second->shape()) && is_known(true, *first) &&
         is_known(false, *second);
}

Value join_alike(Fork& paths, const Value& if_true, const Value& if_false) {
  const Tensors others = tensors_of(if_false);
  auto other = others.begin();
  Value joined = map_tensors(if_true, [&](const Tensor& tensor) { return paths.join(tensor, *other++); });
  if (auto* list = std::get_if<ops::Ragged>(&joined)) list->weaken_to(*if_false.as<ops::Ragged>());
  return joined;
}

void check_same_type(const Choice& if_true, const Choice& if_false, size_t position) {
  const auto has_type = [](const Alternative& each) { return each.value.as<Nothing>() == nullptr; };
  const auto a = std::ranges::find_if(if_true, has_type);
  const auto b = std::ranges::find_if(if_false, has_type);
  if (a == if_true.end() || b == if_false.end()) return;
  const auto refuse = [&](std::string_view first, std::string_view second) {
    fail("output {} is {} in one branch, and {} in the other", position, first, second);
  };
  if (a->value.is_sequence() != b->value.is_sequence())
    refuse(describe_kind(a->value), describe_kind(b->value));
  if (dtype_of(a->value) != dtype_of(b->value))
    refuse(to_string(dtype_of(a->value)), to_string(dtype_of(b->value)));
}

/// Pairs each alternative of one side with one of the same kind on the other, or failing that with a
/// stand-in.
Value join(Fork& paths, const Choice& if_true, Choice if_false) {
  Choice joined;
  for (const auto& [condition, value] : if_true) {
    const auto partner = std::ranges::find_if(if_false, [&](const Alternative& other) {
      return is_same_kind(value, other.value) && !are_different_lists(paths, value, other.value);
    });
    if (partner == if_false.end()) {
      joined.push_back({paths.join_conditions(condition, false), join_alike(paths, value, stand_in(value))});
    } else {
      joined.push_back(
          {paths.join_conditions(condition, partner->condition), join_alike(paths, value, partner->value)});
      if_false.erase(partner);
    }
  }
  for (const auto& [condition, value] : if_false) {
    joined.push_back({paths.join_conditions(false, condition), join_alike(paths, stand_in(value), value)});
  }
  return one_of(std::move(joined));
}

}  // namespace

Values add_values(GraphDraft& draft, const Values& values, const std::string& origin) {
  Tensors tensors;
  for (const Value& value : values) append(tensors, tensors_of(value));
  const Tensors added = draft.add(tensors, origin);
  auto next = added.begin();
  return map(values,
             [&](const Value& value) { return map_tensors(value, [&](const Tensor&) { return *next++; }); });
}

Values split(GraphDraft& draft, const Expr& condition, FunctionRef<Values(GraphDraft&)> body,
             const std::string& origin, const std::string& context) {
  Fork paths(draft, condition, origin);
  std::vector<Values> sides;
  for (const bool taken_if : {true, false}) {
    try {
      sides.push_back(add_values(paths.side(taken_if), body(paths.side(taken_if)), origin));
    } catch (const Error& error) {
      if (!is_misfit(error)) throw;
      // This side may be meant for inputs of other shapes, so it is at fault only in a run that takes it.
      const Expr other_side = taken_if ? ~condition : condition;
      draft.require({other_side, Message("{}: {}", context, error.what())});
      draft.assume(other_side);
      return body(draft);
    }
  }
  if (sides[0].size() != sides[1].size()) {
    fail("one branch has {} outputs, and the other {}", sides[0].size(), sides[1].size());
  }
  Values results;
  for (size_t i = 0; i < sides[0].size(); ++i) {
    const Choice if_true = alternatives_of(still_possible(paths.side(true), sides[0][i], origin));
    const Choice if_false = alternatives_of(still_possible(paths.side(false), sides[1][i], origin));
    check_same_type(if_true, if_false, i);
    results.push_back(join(paths, if_true, if_false));
  }
  std::move(paths).finish();
  return add_values(draft, results, origin);
}

Tensors collapse(GraphDraft& draft, const Value& value, FunctionRef<Tensors(const Value&)> lay_out,
                 const std::string& origin) {
  const Choice choice = alternatives_of(still_possible(draft, value, origin));
  if (choice.size() == 1) return draft.add(lay_out(choice[0].value), origin);
  Fork paths(draft, choice[0].condition, origin);
  const Tensors first = collapse(paths.side(true), choice[0].value, lay_out, origin);
  const Tensors others =
      collapse(paths.side(false), one_of({choice.begin() + 1, choice.end()}), lay_out, origin);
  Tensors results;
  for (size_t i = 0; i < first.size(); ++i) results.push_back(paths.join(first[i], others[i]));
  std::move(paths).finish();
  return draft.add(results, origin);
}

Value still_possible(GraphDraft& draft, const Value& value, const std::string& origin) {
  const auto* choice = value.as<Choice>();
  if (choice == nullptr) return value;
  Choice possible;
  for (const Alternative& each : *choice) {
    const std::optional<bool> truth = draft.truth_of(each.condition);
    if (truth == true) possible.clear();
    if (truth != false) possible.push_back(each);
    if (truth == true) break;
  }
  if (possible.size() > 1) return possible;
  // If none is left, no run comes here.
  const Value& only = possible.empty() ? choice->back().value : possible[0].value;
  return add_values(draft, {map_tensors(only, [&](const Tensor& tensor) { return draft.settled(tensor); })},
                    origin)[0];
}

bool is_same_kind(const Value& a, const Value& b) {
  return a.index() == b.index() && map(tensors_of(a), &Tensor::rank) == map(tensors_of(b), &Tensor::rank);
}

}  // namespace kiln::onnx
