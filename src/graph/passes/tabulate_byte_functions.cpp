// In a quantised model an activation function takes a byte and gives a byte, through several divisions and
// perhaps an exponential. There are only 256 answers, so they are computed when compiling:
//
//   y[i] = quantize(sigmoid(dequantize(q[i])))      ->      y[i] = table[q[i]]
//
// Where those are the bytes themselves, as when a tensor is quantised again by its own scale, a copy is left.
#include "arith/analyzer.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "graph/stage_tools.h"
#include "support/containers.h"

namespace kiln {
namespace {

constexpr int64_t kEntries = 256;
/// A look-up costs about as much as quantising once more.
constexpr int64_t kLeastCost = 30;
constexpr int kLargestFormula = 1000;

bool is_byte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

class Tabulator {
 public:
  explicit Tabulator(Graph& graph) : graph_(graph), foldable_(find_foldable(graph)) {}

  void run() {
    for (Stage& stage : graph_.stages) {
      const auto function =
          stage.is_map() && !foldable_.contains(stage.output()) ? function_of(stage) : std::nullopt;
      if (!function) continue;
      functions_.emplace(stage.output(), *function);
      if (is_byte(stage.output().dtype()) && cost_of(function->formula) > 0) look_up(stage, *function);
    }
    remove_dead_stages(graph_);
  }

 private:
  /// A map's value is `formula`, with the bits of `source` for `byte_`.
  struct ByteFunction {
    std::vector<Axis> axes;
    Expr source;
    Expr formula;
  };

  std::optional<ByteFunction> function_of(const Stage& stage) const {
    const auto is_in_reach = [&](const Expr& load) {
      return !is_indirect(load) && (is_byte(load.dtype()) || functions_.contains(load->buffer()));
    };
    const std::vector<Expr> loads = stage.loads();
    if (loads.empty() || !std::ranges::all_of(loads, is_in_reach)) return std::nullopt;
    Analyzer analyzer(stage.axes);
    std::vector<Expr> sources;
    const Expr formula = rewrite(stage.value(), [&](const Expr& node) {
      if (node->op != Op::Load) return node;
      const auto known = functions_.find(node->buffer());
      const bool is_known = known != functions_.end();
      sources.push_back(analyzer.simplify(
          is_known ? substitute(known->second.source, pair_up(vars_of(known->second.axes), node->operands))
                   : node));
      return is_known ? known->second.formula : bitcast(node.dtype(), byte_);
    });
    const bool is_function =
        std::ranges::all_of(sources, [&](const Expr& source) { return equal(source, sources[0]); }) &&
        equal(variables_of(formula), {byte_}) && formula->size <= kLargestFormula;
    return is_function ? std::optional(ByteFunction{stage.axes, sources[0], formula}) : std::nullopt;
  }

  void look_up(Stage& stage, const ByteFunction& function) {
    const DType dtype = stage.output().dtype();
    const Array table(dtype, {kEntries});
    bool changes = false;
    for (int64_t bits = 0; bits < kEntries; ++bits) {
      const Expr answer = substitute(function.formula, {{byte_, int_constant(DType::U8, bits)}});
      if (!is_const(answer)) return;
      write_scalar(dtype, table.data() + bits, answer->value());
      changes |= table.data()[bits] != static_cast<std::byte>(bits);
    }
    if (!changes) {
      stage.value() = bitcast(dtype, function.source);
    } else if (cost_of(function.formula) >= kLeastCost) {
      const Buffer buffer = make_buffer("table", dtype, {kEntries});
      graph_.constants.emplace(buffer, table);
      stage.value() = buffer(cast(DType::I64, bitcast(DType::U8, function.source)));
    }
  }

  Graph& graph_;
  BufferSet foldable_;
  Expr byte_ = make_var("byte", {DType::U8});
  BufferMap<ByteFunction> functions_;
};

}  // namespace

void tabulate_byte_functions(Graph& graph) {
  if (graph.folds) Tabulator(graph).run();
}

}  // namespace kiln
