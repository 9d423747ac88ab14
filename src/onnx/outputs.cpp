#include <set>

#include "onnx/ports.h"
#include "onnx/values/split.h"
#include "ops/check.h"
#include "ops/views/generate.h"
#include "ops/views/view.h"
#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// Writes one output, of any kind, as the tensors that ports.h describes. If its rank depends on the run, the
/// port has the greatest rank, with axes of 1 at the end, and an expression for the true one.
class OutputWriter {
 public:
  OutputWriter(GraphDraft& draft, const ValueInfo& output, const Value& value)
      : draft_(draft), name_(output.name), value_(still_possible(draft, value, name_)) {
    for (const auto& [condition, each] : alternatives_of(value_)) {
      if (each.as<Nothing>() != nullptr) {
        is_present_ = ~condition;
      } else {
        present_.push_back({condition, each});
      }
    }
    if (present_.empty()) {
      const DType dtype = output.element_type != 0 ? element_type(output.element_type) : DType::F32;
      present_.push_back({false, ops::full({}, constant(dtype, 0))});
    }
    // Declared shapes are not compared: after an edit of a model they are often stale.
    if (output.element_type != 0 && element_type(output.element_type) != dtype_of(present_[0].value)) {
      fail("it is declared as {}, but is {}", to_string(element_type(output.element_type)),
           to_string(dtype_of(present_[0].value)));
    }
  }

  void write() {
    present_[0].value.is_sequence() ? write_sequence() : write_tensor();
    if (is_present_.defined())
      write(presence_name(name_), draft_.add({ops::full({}, is_present_)}, name_)[0]);
  }

 private:
  void write(const std::string& name, const Tensor& tensor, const Expr& rank = {}) {
    draft_.output(clone(tensor, name), tensor, rank);
  }

  Tensors laid_out(FunctionRef<Tensors(const Value&)> lay_out) {
    const auto or_stand_in = [&](const Value& each) {
      return lay_out(each.as<Nothing>() != nullptr ? stand_in(present_[0].value) : each);
    };
    return collapse(draft_, value_, or_stand_in, name_);
  }

  void write_tensor() {
    const auto rank_of = [](const Alternative& each) { return as_tensor(each.value, "it").rank(); };
    const size_t greatest = std::ranges::max(map(present_, rank_of));
    Expr rank = rank_of(present_[0]);
    for (const Alternative& each : present_) rank = select(each.condition, rank_of(each), rank);
    const Tensors tensors = laid_out([&](const Value& each) {
      const Tensor& x = *each.as<Tensor>();
      return Tensors{x.rank() < greatest ? ops::unsqueeze(x, ops::axes_from(x.rank(), greatest)) : x};
    });
    write(name_, tensors[0], is_const(rank) ? Expr() : rank);
  }

  void write_sequence() {
    const size_t greatest =
        std::ranges::max(map(present_, [](const Alternative& each) { return as_ragged(each.value).rank(); }));
    const Tensors tensors =
        laid_out([&](const Value& each) { return tensors_of(ops::widened(as_ragged(each), greatest)); });
    write(name_, tensors[0]);
    write(shapes_name(name_), tensors[1]);
  }

  GraphDraft& draft_;
  const std::string name_;
  const Value value_;
  /// Its alternatives other than an absent optional. If that is the only one, a stand-in.
  Choice present_;
  /// Undefined if it always is.
  Expr is_present_;
};

}  // namespace

void import_outputs(const std::vector<ValueInfo>& outputs, GraphScope& scope) {
  if (outputs.empty()) fail("the model has no outputs");
  std::set<std::string_view> seen;
  for (const ValueInfo& output : outputs) {
    if (!seen.insert(output.name).second) continue;
    const std::string context = fmt::format("output '{}'", output.name);
    const ops::DeferredChecks checks([&](const Expr& condition, const Message& message) {
      scope.draft().require({condition, Message("{}: {}", context, message)});
    });
    with_context(context, [&] { OutputWriter(scope.draft(), output, scope.value(output.name)).write(); });
  }
}

}  // namespace kiln::onnx
