#include "bindings/rules.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <memory>

#include "bindings/exit.h"
#include "bindings/exprs.h"
#include "bindings/handles.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

/// Counts its owners in C++, since Python's own count needs the GIL.
std::shared_ptr<const nb::callable> share(const nb::callable& function) {
  return {new nb::callable(function), [](const nb::callable* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

std::string rule_name(nb::handle function) {
  return nb::str(nb::getattr(function, "__name__", function.type().attr("__name__"))).c_str();
}

}  // namespace

Rule to_rule(const nb::callable& function) {
  const std::string name = rule_name(function);
  return {name, [name, shared = share(function)](Schedule& s, BlockRef block, const TargetInfo& target) {
            stop_if_exiting();
            const nb::gil_scoped_acquire gil;
            // The function may keep its arguments, so Python owns copies of them.
            const nb::object own = nb::cast(Schedule(s));
            const nb::object took = (*shared)(own, named(s, block), TargetInfo(target));
            if (!nb::isinstance<nb::bool_>(took)) {
              fail("the rule '{}' must return True or False, not {}", name, nb::repr(took).c_str());
            }
            s = nb::cast<const Schedule&>(own);
            return nb::cast<bool>(took);
          }};
}

void bind_rules(nb::module_& module) {
  const auto dtype_of = [](DType DotInstruction::* field) {
    return [field](const DotInstruction& dot) { return to_numpy_dtype(dot.*field); };
  };
  nb::class_<DotInstruction>(module, "DotInstruction",
                             "sums[rows, columns] += left[rows, depth] * right[depth, columns]")
      .def_ro("name", &DotInstruction::name, "On a GPU, the names of its intrinsics begin with this.")
      .def_prop_ro("left", dtype_of(&DotInstruction::left), "The type of the left operand.")
      .def_prop_ro("right", dtype_of(&DotInstruction::right), "The type of the right operand.")
      .def_prop_ro("sums", dtype_of(&DotInstruction::sums), "The type of the sums.")
      .def_ro("rows", &DotInstruction::rows, "Of the sums and the left operand.")
      .def_ro("columns", &DotInstruction::columns, "Of the sums and the right operand.")
      .def_ro("depth", &DotInstruction::depth, "How many products each sum gains.")
      .def_ro("threads", &DotInstruction::threads, "How many threads issue it together.")
      .def_ro("temporaries", &DotInstruction::temporaries, "The registers that it needs beside its operands.")
      .def_ro("largest_right", &DotInstruction::largest_right,
              "Unless 0, it is exact only for right factors from 0 to this.")
      .def("__repr__",
           [](const DotInstruction& dot) { return fmt::format("<kiln.DotInstruction {}>", dot.name); })
      .attr("__module__") = "kiln";

  nb::class_<TargetInfo>(module, "TargetInfo", "What a rule may know of the machine.")
      .def_ro("name", &TargetInfo::name, "The full target string.")
      .def_ro("is_gpu", &TargetInfo::is_gpu, "Whether kernels run as groups of threads.")
      .def_ro("dot_instructions", &TargetInfo::dot_instructions,
              "Those that multiply narrow numbers, best first.")
      .def_ro("vector_bytes", &TargetInfo::vector_bytes, "The size of a vector register.")
      .def_ro("vector_registers", &TargetInfo::vector_registers, "How many vector registers there are.")
      .def_ro("l1_bytes", &TargetInfo::l1_bytes, "The size of a core's first-level data cache.")
      .def_ro("l2_bytes", &TargetInfo::l2_bytes, "The size of a core's second-level cache.")
      .def_ro("max_threads", &TargetInfo::max_threads, "The most threads in a GPU's group; 0 for a CPU.")
      .def_ro("shared_bytes", &TargetInfo::shared_bytes, "The most memory that a group can share.")
      .def_ro("has_fast_shared", &TargetInfo::has_fast_shared, "Whether operands are worth copying there.")
      .def_ro("has_async_copies", &TargetInfo::has_async_copies, "Whether such a copy overlaps computing.")
      .def_ro("compute_units", &TargetInfo::compute_units, "How many groups run side by side, at least.")
      .def_ro("warp_size", &TargetInfo::warp_size, "How many threads can read each other's registers.")
      .def_ro("wave_size", &TargetInfo::wave_size, "How many threads run in step.")
      .def_ro("has_tensor_cores", &TargetInfo::has_tensor_cores, "Whether a warp can multiply matrices.")
      .def_ro("has_images", &TargetInfo::has_images, "Whether tensors are kept in images.")
      .def_ro("max_image_width", &TargetInfo::max_image_width, "In texels; 0 where images are not used.")
      .def_ro("max_image_height", &TargetInfo::max_image_height, "In texels; 0 where images are not used.")
      .def_ro("max_read_images", &TargetInfo::max_read_images, "How many images one kernel may read.")
      .def_ro("max_written_images", &TargetInfo::max_written_images, "How many it may write.")
      .def("__repr__",
           [](const TargetInfo& target) { return fmt::format("<kiln.TargetInfo {}>", target.name); })
      .attr("__module__") = "kiln";
  module.def("describe_target", &describe_target, "target"_a = "cpu", "What rules are told of a target.");
}

}  // namespace kiln::python
