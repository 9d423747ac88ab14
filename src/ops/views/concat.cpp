#include "ops/check.h"
#include "ops/views/view.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln::ops {
namespace {

std::vector<Tensor> joined_in_runs(std::span<const Tensor> parts, int64_t axis) {
  std::vector<Tensor> runs;
  while (!parts.empty()) {
    const auto run = parts.first(std::min(parts.size(), limits::kStageOperands));
    runs.push_back(concat({run.begin(), run.end()}, axis));
    parts = parts.subspan(run.size());
  }
  return runs;
}

}  // namespace

Tensor concat(const std::vector<Tensor>& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  check_same_type(parts);
  const Shape& model = parts.front().shape();
  const size_t along = resolve_axis(axis, model.size());
  for (const Tensor& part : parts) {
    Expr agrees = part.rank() == model.size();
    for (size_t i = 0; i < std::min(part.rank(), model.size()); ++i) {
      if (i != along) agrees = agrees & (part.shape()[i] == model[i]);
    }
    require(agrees, "the shapes {} and {} differ in more than axis {}", model, part.shape(), axis);
  }

  const auto filled = filter(parts, [&](const Tensor& part) { return !is_int(part.shape()[along], 0); });
  if (filled.size() <= 1) return filled.empty() ? parts.front() : filled.front();
  if (filled.size() > limits::kStageOperands) return concat(joined_in_runs(filled, axis), axis);
  std::vector<Expr> starts = {0};
  for (const Tensor& part : filled) starts.push_back(simplify(starts.back() + part.shape()[along]));

  const auto element = [&](const Indices& at) {
    const auto read = [&](size_t i) { return filled[i](spliced(at, along, 1, {at[along] - starts[i]})); };
    Expr value = read(filled.size() - 1);
    for (size_t i = filled.size() - 1; i > 0; --i) {
      value = if_then_else(at[along] < starts[i], read(i - 1), value);
    }
    return value;
  };
  return compute(spliced(model, along, 1, {starts.back()}), element, "concat");
}

}  // namespace kiln::ops
