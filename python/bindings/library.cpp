// What a front end in Python needs of the operator library, beyond the public kiln.ops.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arith/simplify.h"
#include "arith/typical.h"
#include "bindings/exprs.h"
#include "kiln/graph.h"
#include "ops/check.h"
#include "ops/elementwise/math.h"
#include "ops/images/conv.h"
#include "ops/images/sample.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/selection.h"
#include "ops/indexing/sort.h"
#include "ops/products/attention.h"
#include "ops/products/fourier.h"
#include "ops/random/random.h"
#include "ops/reductions/normalize.h"
#include "ops/reductions/scan.h"
#include "ops/reductions/softmax.h"
#include "support/containers.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

using Sizes = std::vector<int64_t>;

template <typename Choice>
Choice choose(std::string_view word, std::initializer_list<std::pair<std::string_view, Choice>> choices) {
  const auto found = std::ranges::find(choices, word, &std::pair<std::string_view, Choice>::first);
  if (found == choices.end()) fail("'{}' is not one of the choices", word);
  return found->second;
}

ops::Update parse_update(std::string_view how) {
  using enum ops::Update;
  return choose<ops::Update>(
      how, {{"replace", Replace}, {"sum", Add}, {"prod", Multiply}, {"max", Max}, {"min", Min}});
}

ops::CountReader count_reader(GraphBuilder& graph) {
  return [&graph](const Expr& count, const Expr& most) {
    return graph.size(count, 0, most.as_int().value_or(std::numeric_limits<int32_t>::max()));
  };
}

void add_sizes(nb::module_& module) {
  module.def("estimated_dim", estimated_dim, "name"_a, "min"_a, "max"_a, "typical"_a);
  module.def("simplified", [](const Expr& size) { return extent_to_python(simplify(size)); }, "size"_a);
  module.def("is_proved", [](const Expr& condition) { return can_prove(condition); }, "condition"_a);
}

void add_formulas(nb::module_& module) {
  using namespace ops::math;
  const std::initializer_list<std::pair<const char*, Expr (*)(const Expr&)>> functions = {
      {"log1p", log1p}, {"expm1", expm1}, {"tan", tan},     {"asin", asin},   {"acos", acos},  {"atan", atan},
      {"sinh", sinh},   {"cosh", cosh},   {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh}};
  for (const auto& [name, function] : functions) module.def(name, function, "x"_a);
  module.def("power", power, "x"_a, "exponent"_a);
}

void add_indexing(nb::module_& module) {
  module.def("gather_elements", ops::gather_elements, "x"_a, "indices"_a, "axis"_a);
  module.def(
      "scatter_elements",
      [](const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis, std::string_view how) {
        return ops::scatter_elements(x, indices, updates, axis, parse_update(how));
      },
      "x"_a, "indices"_a, "updates"_a, "axis"_a, "how"_a);
  module.def(
      "scatter_nd",
      [](const Tensor& x, const Tensor& indices, const Tensor& updates, std::string_view how) {
        return ops::scatter_nd(x, indices, updates, parse_update(how));
      },
      "x"_a, "indices"_a, "updates"_a, "how"_a);
  const auto order = [](bool descending) {
    return descending ? ops::Order::Descending : ops::Order::Ascending;
  };
  module.def(
      "argsort",
      [order](const Tensor& x, int64_t axis, bool descending) {
        return ops::argsort(x, axis, order(descending));
      },
      "x"_a, "axis"_a, "descending"_a);
  module.def(
      "top_positions",
      [order](const Tensor& x, int64_t axis, const Expr& count, bool descending) {
        return ops::top_positions(x, axis, count, order(descending));
      },
      "x"_a, "axis"_a, "count"_a, "descending"_a);
  module.def(
      "nonzero", [](GraphBuilder& graph, const Tensor& x) { return ops::nonzero(x, count_reader(graph)); },
      "graph"_a, "x"_a);
}

void add_reductions(nb::module_& module) {
  module.def(
      "moments",
      [](const Tensor& x, const ops::Axes& axes, double epsilon) {
        const auto [mean, inverse_deviation] = ops::moments(x, axes, epsilon);
        return std::pair(mean, inverse_deviation);
      },
      "x"_a, "axes"_a, "epsilon"_a);
  module.def("masked_softmax", ops::masked_softmax, "x"_a, "axis"_a);
  module.def(
      "cumprod", [](const Tensor& x, int64_t axis) { return ops::scan(x, axis, Op::Mul); }, "x"_a, "axis"_a);
  module.def("log_cumsum_exp", ops::log_cumsum_exp, "x"_a, "axis"_a);
}

/// The output, and the scores before the softmax.
std::pair<Tensor, Tensor> attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& mask, bool is_causal,
                                    std::optional<double> scale) {
  const ops::Attention result = ops::attention(query, key, value,
                                               {.scale = scale,
                                                .mask = mask.value_or(Tensor()),
                                                .reach_after = is_causal ? std::optional(0) : std::nullopt});
  return {result.output, result.steps.at(ops::Attention::kMasked)};
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, std::string_view interpolation,
                   std::string_view border, bool align_corners) {
  using enum ops::Interpolation;
  using enum ops::Border;
  return ops::grid_sample(
      x, grid,
      {choose<ops::Interpolation>(interpolation,
                                  {{"linear", Linear}, {"nearest", Nearest}, {"cubic", Cubic}}),
       choose<ops::Border>(border, {{"zeros", Zeros}, {"edge", Edge}, {"reflect", Reflect}}), align_corners});
}

Tensor col2im(const Tensor& columns, const Shape& image, const Shape& kernel, const Sizes& strides,
              const Sizes& dilations, const Shape& pads) {
  return ops::col2im(columns, image, kernel,
                     {strides, dilations, map(pads, [](const Expr& pad) { return ops::Padding{pad, pad}; })});
}

void add_products_and_images(nb::module_& module) {
  module.def("attention", attention, "query"_a, "key"_a, "value"_a, "mask"_a.none(), "is_causal"_a,
             "scale"_a.none());
  module.def(
      "dft",
      [](GraphBuilder& graph, const Tensor& x, int64_t axis, const Expr& length, bool inverse,
         bool onesided) { return ops::dft(x, axis, length, {inverse, onesided}, count_reader(graph)); },
      "graph"_a, "x"_a, "axis"_a, "length"_a, "inverse"_a, "onesided"_a);
  module.def("grid_sample", grid_sample, "x"_a, "grid"_a, "interpolation"_a, "border"_a, "align_corners"_a);
  module.def("col2im", col2im, "columns"_a, "image"_a, "kernel"_a, "strides"_a, "dilations"_a, "pads"_a);
}

void add_random(nb::module_& module) {
  module.def("random_key", ops::random_key, "words"_a);
  for (const auto& [name, draw] :
       {std::pair("random_uniform", &ops::random_uniform), {"random_normal", &ops::random_normal}}) {
    module.def(
        name,
        [draw](const Shape& shape, nb::handle dtype, const Tensor& key) {
          return draw(shape, to_dtype(dtype), key);
        },
        "shape"_a, "dtype"_a, "key"_a);
  }
}

}  // namespace

void bind_library(nb::module_& module) {
  // They go into kiln._library, which python/kiln/_library.pyi declares.
  module.def(
      "add_library",
      [](nb::module_ to) {
        add_sizes(to);
        add_formulas(to);
        add_indexing(to);
        add_reductions(to);
        add_products_and_images(to);
        add_random(to);
      },
      "to"_a);
}

}  // namespace kiln::python
