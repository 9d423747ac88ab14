#include "ir/traverse.h"
#include "support/containers.h"
#include "targets/opencl/without_int64.h"

namespace kiln::opencl {
namespace {

/// This leaves room for the offsets that kernels add to them.
constexpr int64_t kLargest = int64_t{1} << 30;

bool is_small_table(const Plan& plan, const Buffer& buffer) {
  if (buffer.dtype() != DType::I64 || !plan.constants.contains(buffer)) return false;
  return std::ranges::all_of(plan.constants.at(buffer).values<int64_t>(),
                             [](int64_t value) { return -kLargest <= value && value <= kLargest; });
}

Buffer as_int32(const Buffer& buffer) {
  return edited(buffer, [](TensorNode& node) { node.dtype = DType::I32; });
}

void read_as_int32(Function& function, size_t input) {
  const Buffer table = function.inputs[input] = as_int32(function.inputs[input]);
  function.body = map_exprs(function.body, [&](const Expr& expr) {
    return rewrite(expr, [&](const Expr& node) {
      if (node->op != Op::Load || node->buffer()->id != table->id) return node;
      // The bounds change no value, but state the range.
      return min(max(cast(DType::I64, load(table, node->operands)), -kLargest), kLargest);
    });
  });
}

}  // namespace

void narrow_constants(Plan& plan) {
  // A parameter is a kernel and the number of an input. Calls that share a kernel must pass it the same
  // types, and so must a call to each of its kernels. So one that must stay int64 keeps others so, until
  // nothing changes.
  using Parameter = std::pair<size_t, size_t>;
  std::set<Parameter> wide;
  const auto stays_wide = [&](const Call& call, size_t input) {
    const auto is_wide = [&](const Dispatch& dispatch) { return wide.contains({dispatch.kernel, input}); };
    return !is_small_table(plan, call.inputs[input]) || std::ranges::any_of(call.dispatches, is_wide);
  };
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const Call& call : plan.calls) {
      for (size_t i = 0; i < call.inputs.size(); ++i) {
        if (!stays_wide(call, i)) continue;
        for (const Dispatch& dispatch : call.dispatches) has_grown |= wide.emplace(dispatch.kernel, i).second;
      }
    }
  }

  BufferMap<Buffer> twins;
  std::set<Parameter> narrowed;
  for (Call& call : plan.calls) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (stays_wide(call, i)) continue;
      Buffer& table = call.inputs[i];
      const auto [twin, is_new] = twins.try_emplace(table, as_int32(clone(table, table.name())));
      if (is_new) {
        const Array values = plan.constants.at(table);
        const Array copy(DType::I32, values.shape());
        std::ranges::transform(values.values<int64_t>(), copy.values<int32_t>().begin(),
                               [](int64_t value) { return static_cast<int32_t>(value); });
        plan.constants.emplace(twin->second, copy);
      }
      table = twin->second;
      for (const Dispatch& dispatch : call.dispatches) {
        if (narrowed.emplace(dispatch.kernel, i).second)
          read_as_int32(plan.kernels[dispatch.kernel].function, i);
      }
    }
  }
}

}  // namespace kiln::opencl
