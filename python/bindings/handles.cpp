// Loops and blocks, and what `describe` says of them.
#include "bindings/handles.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings/exprs.h"
#include "ir/printer.h"
#include "support/error.h"

namespace kiln::python {
namespace {

std::string_view pattern_name(const BlockInfo& block) {
  switch (block.pattern) {
    case Pattern::Map: return "map";
    case Pattern::Contraction: return "contraction";
    case Pattern::Window: return "window";
    case Pattern::Reduction: return "reduction";
    case Pattern::Opaque: return "opaque";
  }
  KILN_UNREACHABLE();
}

template <typename Handle>
void bind_handle(nb::module_& module, const char* kind, const char* doc) {
  nb::class_<Handle>(module, kind, doc)
      .def_ro("name", &Handle::name, "Its name in the program's text and in the trace.")
      .def(
          "__eq__", [](const Handle& a, const Handle& b) { return a.ref == b.ref; }, nb::is_operator())
      .def("__hash__", [](const Handle& handle) { return handle.ref.id; })
      .def("__repr__",
           [kind](const Handle& handle) { return fmt::format("<kiln.{} {}>", kind, handle.name); })
      .attr("__module__") = "kiln";
}

void bind_loop_info(nb::module_& module) {
  nb::class_<LoopInfo>(module, "LoopInfo", "A loop, as it was when it was described.")
      .def_ro("name", &LoopInfo::name, "Its name in the program's text and in the trace.")
      .def_prop_ro(
          "extent", [](const LoopInfo& loop) { return extent_to_python(loop.extent); },
          "An int, or an Expr if it is symbolic.")
      .def_ro("is_reduction", &LoopInfo::is_reduction,
              "Whether it drives a reduction iterator of a block inside it.")
      .def("__repr__",
           [](const LoopInfo& loop) {
             return fmt::format("<kiln.LoopInfo {}: {} over {}>", loop.name,
                                loop.is_reduction ? "reduction" : "spatial", to_string(loop.extent));
           })
      .attr("__module__") = "kiln";
}

void bind_block_info(nb::module_& module) {
  nb::class_<BlockInfo>(module, "BlockInfo", "A block, as it was when it was described.")
      .def_ro("name", &BlockInfo::name, "Its name in the program's text and in the trace.")
      .def_prop_ro("pattern", pattern_name,
                   "Its structure: 'map', 'contraction', 'window', 'reduction' or 'opaque'.")
      .def_prop_ro(
          "reducer",
          [](const BlockInfo& block) {
            return block.reducer.empty() ? std::nullopt : std::optional(block.reducer);
          },
          "'sum', 'prod', 'min', 'max', 'custom', or None.")
      .def_prop_ro(
          "spatial_extents", [](const BlockInfo& block) { return shape_to_python(block.spatial_extents); },
          "The extents of the iterators that index its result.")
      .def_prop_ro(
          "reduction_extents",
          [](const BlockInfo& block) { return shape_to_python(block.reduction_extents); },
          "The extents of the iterators that it reduces over.")
      .def_ro("reads", &BlockInfo::reads, nb::rv_policy::copy,
              "The tensors that it reads, in the order of their first use.")
      .def_ro("writes", &BlockInfo::writes, nb::rv_policy::copy, "The tensors that it writes.")
      .def("__repr__",
           [](const BlockInfo& block) {
             return fmt::format("<kiln.BlockInfo {}: {} over {}>", block.name, pattern_name(block),
                                to_string(concatenated(block.spatial_extents, block.reduction_extents)));
           })
      .attr("__module__") = "kiln";
}

}  // namespace

void bind_handles(nb::module_& module) {
  bind_handle<LoopHandle>(module, "Loop",
                          "A loop of a schedule. It is valid until a step replaces the loop.");
  bind_handle<BlockHandle>(module, "Block",
                           "A block of a schedule. It is valid until a step inlines the block.");
  bind_loop_info(module);
  bind_block_info(module);
}

}  // namespace kiln::python
