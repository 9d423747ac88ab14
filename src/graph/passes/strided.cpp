#include "graph/passes/strided.h"

#include <cstring>

#include "arith/access.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// A linear function of the loop counters.
struct Walk {
  int64_t position;
  std::vector<int64_t> strides;
};

std::optional<Walk> walk_of(const Linear& value, const std::vector<Axis>& axes) {
  const auto is_axis = [&](const Term& term) { return term.atom->op == Op::Var; };
  if (!std::ranges::all_of(value.terms(), is_axis)) return std::nullopt;
  return Walk{value.constant(), map(axes, [&](const Axis& axis) { return value.coefficient(axis.var); })};
}

/// Weights lie in a mapped file at any alignment.
template <typename T>
T read(const std::byte* data, int64_t position) {
  T value;
  std::memcpy(&value, data + position * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return value;
}

class StridedLoop {
 public:
  /// The walks are the output's, then one for each source, then each guard's, which must not be negative.
  StridedLoop(std::vector<int64_t> extents, std::vector<Walk> walks, std::vector<const std::byte*> sources,
              bool sums)
      : extents_(std::move(extents)),
        walks_(std::move(walks)),
        sources_(std::move(sources)),
        sums_(sums),
        row_(extents_.back()),
        totals_(sums ? extents_.back() : 0) {}

  void run(const Array& output, size_t depth = 0) {
    if (depth + 1 == extents_.size()) return run_row(output);
    for (int64_t i = 0; i < extents_[depth]; ++i) {
      run(output, depth + 1);
      for (Walk& walk : walks_) walk.position += walk.strides[depth];
    }
    for (Walk& walk : walks_) walk.position -= walk.strides[depth] * extents_[depth];
  }

 private:
  void run_row(const Array& output) {
    int64_t begin = 0;
    int64_t end = extents_.back();
    for (const Walk& guard : std::span(walks_).subspan(1 + sources_.size())) {
      const int64_t slope = guard.strides.back();
      if (slope > 0) begin = std::max(begin, -floor_div(guard.position, slope));
      if (slope < 0) end = std::min(end, floor_div(guard.position, -slope) + 1);
      if (slope == 0 && guard.position < 0) return;
    }
    if (sums_ || sources_.size() > 1) return multiply(output.values<float>().data(), begin, end);
    switch (size_of(output.dtype())) {
      case 1: return copy(output.values<uint8_t>().data(), begin, end);
      case 2: return copy(output.values<uint16_t>().data(), begin, end);
      case 4: return copy(output.values<uint32_t>().data(), begin, end);
      default: return copy(output.values<uint64_t>().data(), begin, end);
    }
  }

  template <typename T>
  void copy(T* output, int64_t begin, int64_t end) const {
    const std::byte* const source = sources_[0];
    const int64_t start = walks_[1].position;
    const int64_t stride = walks_[1].strides.back();
    T* const row = output + walks_[0].position;
    const int64_t spacing = walks_[0].strides.back();
    for (int64_t i = begin; i < end; ++i) row[i * spacing] = read<T>(source, start + i * stride);
  }

  void multiply(float* output, int64_t begin, int64_t end) {
    float* const product = row_.data();
    std::fill(product + begin, product + std::max(begin, end), 1.0F);
    for (size_t s = 0; s < sources_.size(); ++s) {
      const std::byte* const source = sources_[s];
      const int64_t start = walks_[1 + s].position;
      const int64_t stride = walks_[1 + s].strides.back();
      const auto scale = [&](auto step) {
        for (int64_t i = begin; i < end; ++i) product[i] *= read<float>(source, start + i * step);
      };
      // With a constant step, the loop vectorizes.
      if (stride == 0) scale(std::integral_constant<int64_t, 0>());
      if (stride == 1) scale(std::integral_constant<int64_t, 1>());
      if (stride != 0 && stride != 1) scale(stride);
    }
    float* const row = output + walks_[0].position;
    if (!sums_) {
      std::copy(product + begin, product + std::max(begin, end), row + begin);
      return;
    }
    // The steps of one row follow each other, and its totals are kept in float64 meanwhile.
    if (std::exchange(summed_row_, row) != row) std::ranges::fill(totals_, 0);
    double* const totals = totals_.data();
    for (int64_t i = begin; i < end; ++i) row[i] = static_cast<float>(totals[i] += product[i]);
  }

  std::vector<int64_t> extents_;
  std::vector<Walk> walks_;
  std::vector<const std::byte*> sources_;
  bool sums_;
  std::vector<float> row_;
  std::vector<double> totals_;
  const float* summed_row_ = nullptr;
};

/// A cast of a long tensor from a type of one or two bytes, whose few values are each converted once.
std::optional<Array> convert_by_table(const Stage& stage, const BufferMap<Array>& constants) {
  if (!stage.is_map() || stage.value()->op != Op::Cast) return std::nullopt;
  const Expr& source = stage.value()->operands[0];
  const DType from = source.dtype();
  if (source->op != Op::Load || size_of(from) > 2) return std::nullopt;
  const int64_t patterns = int64_t{1} << (8 * size_of(from));
  if (element_count(stage.output().shape()).as_int() < patterns) return std::nullopt;
  Stage copy = stage;
  copy.value() = source;
  copy.outputs = {edited(stage.output(), [&](TensorNode& node) { node.dtype = from; })};
  const auto bits = evaluate_strided(copy, constants);
  if (!bits) return std::nullopt;

  const DType to = stage.output().dtype();
  const int64_t size = size_of(to);
  const Array table(to, {patterns});
  for (int64_t pattern = 0; pattern < patterns; ++pattern) {
    const Scalar value = read_scalar(from, reinterpret_cast<const std::byte*>(&pattern));
    write_scalar(to, table.data() + pattern * size, convert(value, from, to));
  }
  Array output(to, bits->shape());
  for (int64_t i = 0; i < output.size(); ++i) {
    const int64_t pattern =
        size_of(from) == 1 ? read<uint8_t>(bits->data(), i) : read<uint16_t>(bits->data(), i);
    std::memcpy(output.data() + i * size, table.data() + pattern * size, size);
  }
  return output;
}

}  // namespace

std::optional<Array> evaluate_strided(const Stage& stage, const BufferMap<Array>& constants) {
  if (auto converted = convert_by_table(stage, constants)) return converted;
  const bool sums = stage.is_reduction() && stage.reduction().reducer->simple_op() == Op::Add;
  if ((!stage.is_map() && !sums) || stage.axes.empty()) return std::nullopt;
  // The output's last axis is the row, so reduction loops go just outside it.
  std::vector<Axis> axes = stage.axes;
  axes.insert(axes.end() - 1, stage.reduce_axes().begin(), stage.reduce_axes().end());
  Analyzer analyzer(axes);

  Expr value = stage.value();
  std::vector<Expr> guards;
  if (value->op == Op::IfThenElse && is_const(value->operands[2]) && value->operands[2]->value().bits == 0) {
    guards = conjuncts(value->operands[0]);
    value = Expr(value->operands[1]);
  }
  const std::vector<Expr> factors = factors_of(value);
  const bool copies = !sums && factors.size() == 1;
  if (!copies && value.dtype() != DType::F32) return std::nullopt;
  // A copy need not spend a row on the few steps of a dot instruction.
  if (copies && axes.size() > 1 && axes.back().extent.as_int() <= 4)
    std::iter_swap(axes.end() - 2, axes.end() - 1);

  std::vector<Linear> positions = {address_of(stage.output(), vars_of(stage.axes), analyzer)};
  std::vector<const std::byte*> sources;
  for (const Expr& factor : factors) {
    if (factor->op != Op::Load) return std::nullopt;
    positions.push_back(address_of(factor->buffer(), factor->operands, analyzer));
    sources.push_back(constants.at(factor->buffer()).data());
  }
  for (const Expr& guard : guards) {
    const auto slack = slack_of(guard);
    if (!slack) return std::nullopt;
    positions.push_back(*slack);
  }
  std::vector<Walk> walks;
  for (const Linear& position : positions) {
    const auto walk = walk_of(position, axes);
    if (!walk) return std::nullopt;
    walks.push_back(*walk);
  }

  Array output(stage.output().dtype(), static_shape(stage.output().shape()).value());
  if (sums || !guards.empty()) std::memset(output.data(), 0, output.byte_size());
  StridedLoop(static_shape(extents_of(axes)).value(), std::move(walks), std::move(sources), sums).run(output);
  return output;
}

}  // namespace kiln
