#include "cli/profile/roofs.h"

#include <algorithm>
#include <limits>

#include "cli/timing.h"
#include "kiln/compile.h"
#include "kiln/ops.h"
#include "support/containers.h"
#include "support/function_ref.h"
#include "support/progress.h"

namespace kiln::cli {
namespace {

constexpr int64_t kColumns = 512;
constexpr int64_t kRowBytes = kColumns * sizeof(float);
/// Whole tiles of every usual height.
constexpr int64_t kFewestRows = 48;
constexpr int64_t kMostProductRows = kFewestRows << 8;
/// 403 MB, which is past the caches of nearly every processor.
constexpr int64_t kMostSumRows = kFewestRows << 12;
constexpr double kSecondsPerSize = 0.05;
/// A slow device, or an emulator, gets no larger size after a run that takes this long.
constexpr double kLongRunSeconds = 0.2;

Array filled(int64_t rows, DType dtype) {
  Array array(dtype, {rows, kColumns});
  if (dtype == DType::F32) {
    std::ranges::fill(array.values<float>(), 1.0F / kColumns);
  } else {
    std::fill_n(array.data(), array.byte_size(), std::byte{1});
  }
  return array;
}

/// Of an input "x" with any number of rows.
Model compile_test(const CompileOptions& options, DType dtype,
                   FunctionRef<Tensor(GraphBuilder&, const Tensor&)> define) {
  GraphBuilder graph;
  graph.output("y", define(graph, graph.input("x", {dim("rows", kFewestRows), kColumns}, dtype)));
  return compile(graph, options);
}

double best_seconds(const Model& model, const Feeds& feeds) {
  double best = std::numeric_limits<double>::infinity();
  const Stopwatch stopwatch;
  for (int runs = 0; runs < 3 || stopwatch.seconds() < kSecondsPerSize; ++runs) {
    double seconds = 0;
    for (const LaunchCost& cost : model.profile(feeds)) seconds += cost.seconds;
    best = std::min(best, seconds);
    check_in();
  }
  return std::max(best, 1e-9);
}

/// Calls `note` with each size and its rows per second, from the smallest up.
void climb(const Model& model, int64_t most_rows, FunctionRef<void(int64_t, double)> note) {
  for (int64_t rows = kFewestRows; rows <= most_rows; rows *= 4) {
    const double seconds = best_seconds(model, {{"x", filled(rows, model.inputs()[0].dtype)}});
    note(rows, static_cast<double>(rows) / seconds);
    if (seconds > kLongRunSeconds) break;
  }
}

double best_product_rate(const CompileOptions& options, DType data, DType weights) {
  const Model product = compile_test(options, data, [&](GraphBuilder& graph, const Tensor& x) {
    const DType sums = is_float(data) ? data : DType::I32;
    return ops::matmul(ops::cast(x, sums), ops::cast(graph.constant("w", filled(kColumns, weights)), sums));
  });
  double best = 0;
  climb(product, kMostProductRows,
        [&](int64_t /*rows*/, double rate) { best = std::max(best, rate * 2 * kColumns * kColumns); });
  return best;
}

}  // namespace

double Roofs::seconds_for(const LaunchCost& cost, const std::string& factor_type) const {
  const auto narrow = narrow_flops_per_second.find(factor_type);
  const double peak = narrow != narrow_flops_per_second.end() ? narrow->second : flops_per_second;
  return std::max(static_cast<double>(cost.flops) / peak,
                  static_cast<double>(cost.bytes_moved) / memory_bytes_per_second);
}

Roofs measure_roofs(const CompileOptions& options, int64_t model_bytes,
                    const std::vector<std::string>& factor_types) {
  const Activity activity("measuring the roofs");
  Roofs roofs;
  CompileOptions product = options;
  if (product.precision == Precision::Bf16) product.precision = Precision::Fp32;
  roofs.flops_per_second = best_product_rate(product, DType::F32, DType::F32);
  if (contains(factor_types, "int8")) {
    roofs.narrow_flops_per_second["int8"] = best_product_rate(product, DType::U8, DType::I8);
  }
  if (contains(factor_types, "bfloat16")) {
    product.precision = Precision::Bf16;
    roofs.narrow_flops_per_second["bfloat16"] = best_product_rate(product, DType::F32, DType::F32);
  }

  const Model sum = compile_test(options, DType::F32,
                                 [](GraphBuilder&, const Tensor& x) { return ops::reduce_sum(x, {1}); });
  climb(sum, kMostSumRows, [&](int64_t rows, double rate) {
    const double bytes_per_second = rate * kRowBytes;
    roofs.cache_bytes_per_second = std::max(roofs.cache_bytes_per_second, bytes_per_second);
    if (roofs.memory_test_bytes < model_bytes || bytes_per_second > roofs.memory_bytes_per_second) {
      roofs.memory_test_bytes = rows * kRowBytes;
      roofs.memory_bytes_per_second = bytes_per_second;
    }
  });
  return roofs;
}

}  // namespace kiln::cli
