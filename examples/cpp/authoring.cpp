// Defines a kernel, and compiles it twice: once scheduled step by step, and once by a rule of one's own.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "kiln/compile.h"

namespace {

using namespace kiln;

constexpr int64_t kColumns = 100;

/// The Euclidean length of each row of a matrix.
Schedule row_lengths() {
  const Expr rows = dim("rows");
  const Tensor x = placeholder({rows, kColumns}, DType::F32, "x");
  const Expr k = reduce_axis(kColumns, "k");
  const Tensor squares =
      compute({rows}, [&](const Indices& i) { return sum(x(i[0], k) * x(i[0], k), {k}); }, "squares");
  const Tensor lengths = compute({rows}, [&](const Indices& i) { return sqrt(squares(i)); }, "lengths");
  return Schedule({x}, {lengths});
}

Model build_step_by_step() {
  Schedule s = row_lengths();
  const std::vector<LoopRef> loops = s.get_loops(s.get_block("squares"));
  s.reverse_compute_at(s.get_block("lengths"), loops[0]);
  s.parallel(loops[0]);
  std::cout << s.to_string() << s.trace();
  return build(s, {.target = "cpu", .threads = 2});
}

/// Keeps a vector of partial results along a reduction's last loop.
bool reduce_in_lanes(Schedule& s, BlockRef block, const TargetInfo& target) {
  const BlockInfo info = s.describe(block);
  if (info.pattern != Pattern::Reduction) return false;
  const int64_t lanes = target.vector_bytes / size_of(info.writes[0].dtype());
  const LoopRef lane = s.split(s.get_loops(block).back(), {std::nullopt, lanes}, Tail::Peel)[1];
  s.rfactor(lane, /*axis=*/-1);
  s.vectorize(lane);
  return true;
}

Model build_by_rule() { return build(row_lengths(), {.rules = {{"reduce_in_lanes", reduce_in_lanes}}}); }

/// Runs on rows of ones, twos and threes.
void run_and_print(const Model& model) {
  const Array x(DType::F32, {3, kColumns});
  for (int64_t row = 0; row < 3; ++row) {
    std::ranges::fill(x.values<float>().subspan(row * kColumns, kColumns), static_cast<float>(row + 1));
  }
  const std::vector<Array> outputs = model.run({{"x", x}});
  std::cout << "lengths:";
  for (const float length : outputs[0].values<float>()) std::cout << ' ' << length;
  std::cout << '\n';
}

}  // namespace

int main() {
  try {
    run_and_print(build_step_by_step());
    const Model by_rule = build_by_rule();
    for (const LaunchInfo& launch : by_rule.launches()) {
      for (const std::string& rule : launch.rules) std::cout << "scheduled by " << rule << '\n';
    }
    run_and_print(by_rule);
  } catch (const Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
