#include "kiln/schedule.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings/adapt.h"
#include "bindings/arrays.h"
#include "bindings/exit.h"
#include "bindings/exprs.h"
#include "bindings/handles.h"
#include "schedule/state.h"
#include "support/error.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

using Class = nb::class_<Schedule>;
using LoopArg = const LoopHandle&;
using BlockArg = const BlockOrName&;
using TensorOrIndex = std::variant<Tensor, int64_t>;

/// An index counts the tensors that `blocks` read, in the order of their first use.
Tensor choose_read(const Schedule& s, const std::vector<BlockRef>& blocks, const TensorOrIndex& tensor) {
  if (const auto* given = std::get_if<Tensor>(&tensor)) return *given;
  std::vector<Tensor> reads;
  for (const BlockRef block : blocks) {
    for (const Tensor& read : s.describe(block).reads) append_unique(reads, read);
  }
  const int64_t index = std::get<int64_t>(tensor);
  if (index < 0 || index >= std::ssize(reads)) {
    fail<ScheduleError>("there is no read {}\n  hint: the reads, counted from 0, are [{}]", index,
                        fmt::join(map(reads, &Tensor::name), ", "));
  }
  return reads[index];
}

BlockHandle cache_read(Schedule& s, BlockArg block, const TensorOrIndex& tensor, std::string_view scope) {
  const BlockRef reader = resolve(s, block);
  return named(s, s.cache_read(reader, choose_read(s, {reader}, tensor), parse_scope(scope)));
}

template <auto primitive>
BlockHandle copy_operand(Schedule& s, BlockArg block, const TensorOrIndex& tensor) {
  const BlockRef reader = resolve(s, block);
  return named(s, (s.*primitive)(reader, choose_read(s, {reader}, tensor)));
}

void prefetch(Schedule& s, LoopArg loop, const TensorOrIndex& tensor, int64_t distance,
              const std::optional<LoopHandle>& spread_to) {
  s.prefetch(loop.ref, choose_read(s, s.get_child_blocks(loop.ref), tensor), distance,
             spread_to ? std::optional(spread_to->ref) : std::nullopt);
}

void transform_layout(Schedule& s, BlockArg block, const nb::callable& index_map,
                      std::optional<double> pad_value) {
  const auto call = [&](const Indices& indices) {
    return call_for_exprs(index_map, nb::cast(indices), "an index map");
  };
  s.transform_layout(resolve(s, block), call, pad_value);
}

/// Copies the schedule, since another thread may take a step while the GIL is released.
nb::dict interpret(Schedule s, nb::handle mapping) {
  const Function& function = s.state().function();
  const std::vector<std::string> names = map(function.inputs, &Tensor::name);
  const Feeds feeds = to_feeds(mapping);
  for (const auto& [name, array] : feeds) {
    if (!contains(names, name)) {
      fail("there is no input '{}'; the inputs are {}", name, fmt::join(names, ", "));
    }
  }
  const std::vector<Array> inputs = map(names, [&](const std::string& name) {
    if (!feeds.contains(name)) fail("input '{}' is missing", name);
    return feeds.at(name);
  });
  std::vector<Array> arrays;
  {
    const WithoutGil release;
    arrays = s.interpret(inputs);
  }
  nb::dict outputs;
  for (size_t i = 0; i < arrays.size(); ++i) {
    outputs[nb::cast(function.outputs[i].name())] = to_numpy(std::move(arrays[i]));
  }
  return outputs;
}

void bind_queries(Class& type) {
  type.def("get_block", adapt(&Schedule::get_block), "name"_a, "The block of that name.")
      .def("get_loop", adapt(&Schedule::get_loop), "name"_a, "The loop of that name.")
      .def("get_blocks", adapt(&Schedule::get_blocks),
           "The blocks that are inside no other, in program order.")
      .def("get_loops", adapt(&Schedule::get_loops), "block"_a, "The loops around a block, outermost first.")
      .def("get_child_blocks", adapt(nb::overload_cast<LoopRef>(&Schedule::get_child_blocks, nb::const_)),
           "parent"_a, "The outermost blocks inside a loop or a block.")
      .def("get_child_blocks", adapt(nb::overload_cast<BlockRef>(&Schedule::get_child_blocks, nb::const_)),
           "parent"_a)
      .def("get_producers", adapt(&Schedule::get_producers), "block"_a,
           "The blocks that write what a block reads.")
      .def("get_consumers", adapt(&Schedule::get_consumers), "block"_a,
           "The blocks that read what a block writes.")
      .def("get_output_blocks", adapt(&Schedule::get_output_blocks),
           "The blocks that write the program's outputs.")
      .def("describe", adapt(nb::overload_cast<LoopRef>(&Schedule::describe, nb::const_)), "subject"_a,
           "The extent and kind of a loop, or the structure of a block.")
      .def("describe", adapt(nb::overload_cast<BlockRef>(&Schedule::describe, nb::const_)), "subject"_a);
}

void bind_loop_steps(Class& type) {
  type.def(
          "split", adapt(&Schedule::split), "loop"_a, "factors"_a, "tail"_a = "guard",
          "Returns one loop for each factor, outermost first. One factor may be None, and is inferred.\n\n"
          "Where the factors do not divide the extent, 'guard' tests the bounds in every tile, 'peel' gives\n"
          "the last tile code of its own, and 'shift' moves it inwards, repeating some work.")
      .def("fuse", adapt(&Schedule::fuse), "loops"_a,
           "Makes one loop of a perfect nest, listed outermost first.")
      .def("reorder", adapt(&Schedule::reorder), "loops"_a,
           "Puts loops of one perfect nest in this order. The others stay.")
      .def("merge", adapt(&Schedule::merge), "loops"_a,
           "Joins loops that stand side by side and have one extent.")
      .def("partition", adapt(&Schedule::partition), "loop"_a, "cuts"_a,
           "Cuts a loop before each of the rising `cuts`. The later pieces hold copies of its blocks.")
      .def("add_unit_loop", adapt(nb::overload_cast<LoopRef>(&Schedule::add_unit_loop)), "around"_a,
           "Puts a loop of one iteration around a loop or a block.")
      .def("add_unit_loop", adapt(nb::overload_cast<BlockRef>(&Schedule::add_unit_loop)), "around"_a)
      .def("parallel", adapt(&Schedule::parallel), "loop"_a, "Shares a loop's iterations among threads.")
      .def("vectorize", adapt(&Schedule::vectorize), "loop"_a,
           "Runs a loop of constant extent as the lanes of a vector.")
      .def("unroll", adapt(&Schedule::unroll), "loop"_a, "Repeats the body of a loop of constant extent.")
      .def("bind", adapt(&Schedule::bind), "loop"_a, "axis"_a,
           "Binds a loop to a GPU axis: 'blockIdx.x', 'threadIdx.x' or 'vthread.x', or the same for y or z.");
}

void bind_placement_steps(Class& type) {
  type.def("compute_inline", adapt(&Schedule::compute_inline), "block"_a, "Folds a block into its consumers.")
      .def("reverse_compute_inline", adapt(&Schedule::reverse_compute_inline), "block"_a,
           "Folds a block into its producer.")
      .def("compute_at", adapt(&Schedule::compute_at), "block"_a, "loop"_a,
           "Computes, in each iteration of `loop`, the part of a block that its consumers need there.")
      .def("reverse_compute_at", adapt(&Schedule::reverse_compute_at), "block"_a, "loop"_a,
           "Computes, in each iteration of `loop`, the part of a block that its producer has just finished.");
}

void bind_memory_steps(Class& type) {
  type.def("cache_read", cache_read, "block"_a, "tensor"_a, "scope"_a = "local",
           "Makes a block read a copy of `tensor`, and returns the block that copies.\n\n"
           "`tensor` may be an index into describe(block).reads. `scope` is 'global', 'shared' or 'local'.")
      .def("cache_write", adapt(&Schedule::cache_write), "block"_a, "scope"_a = "local",
           "Makes a block write a new buffer, and returns the block that copies it to the old one.")
      .def("reindex", copy_operand<&Schedule::reindex>, "block"_a, "tensor"_a,
           "Like `cache_read`, but the copy is indexed by the block's own iterators, in the order of its "
           "loops.")
      .def("decode_operand", copy_operand<&Schedule::decode_operand>, "block"_a, "tensor"_a,
           "Like `reindex`, for a sum of products. The copy holds the whole factor that decodes `tensor`.")
      .def("set_scope", adapt(&Schedule::set_scope), "block"_a, "scope"_a,
           "Puts the buffer that a block writes in 'global', 'shared' or 'local' memory.")
      .def("storage_align", adapt(&Schedule::storage_align), "block"_a, "axis"_a, "factor"_a, "offset"_a,
           "Pads the buffer that a block writes until the stride of `axis` is `offset` modulo `factor`.")
      .def("double_buffer", adapt(&Schedule::double_buffer), "block"_a,
           "Fills the buffer that a block writes one iteration ahead of its use.")
      .def("pipeline", adapt(&Schedule::pipeline), "block"_a, "stages"_a,
           "Fills the buffer that a block writes `stages - 1` iterations ahead of its use.")
      .def("rolling_buffer", adapt(&Schedule::rolling_buffer), "block"_a,
           "Keeps the part of a block's result that the next iteration needs too, instead of computing it "
           "again.")
      .def("transform_layout", transform_layout, "block"_a, "index_map"_a, "pad_value"_a = nb::none(),
           "Stores each element that a block writes at index_map(*indices).\n\n"
           "Elements that the map skips are set to `pad_value`, if one is given.")
      .def("prefetch", prefetch, "loop"_a, "tensor"_a, "distance"_a = 1, "spread_to"_a = nb::none(),
           "Fetches what the iteration of `loop` that is `distance` ahead will read of `tensor`.\n\n"
           "`tensor` may be an index into the tensors that the loop's blocks read. With `spread_to`, a loop\n"
           "inside `loop`, the fetches are spread evenly over the iterations down to that loop.");
}

void bind_block_steps(Class& type) {
  type.def("decompose_reduction", adapt(&Schedule::decompose_reduction), "block"_a, "loop"_a,
           "Moves a reduction's initialisation before `loop`, and returns it as a block.")
      .def("rfactor", adapt(&Schedule::rfactor), "loop"_a, "axis"_a = 0,
           "Keeps one partial result for each iteration of `loop`, along `axis` of a new buffer.\n\n"
           "Returns the block that computes them, which keeps the loops. The old block combines them.")
      .def("group_einsum", adapt(&Schedule::group_einsum), "block"_a, "groups"_a,
           "Fuses the iterators of a sum of products that have one number, through copies of its operands.")
      .def("pad_einsum", adapt(&Schedule::pad_einsum), "block"_a, "multiples"_a,
           "Rounds each iterator of a sum of products up to a multiple, through zero-padded copies.")
      .def("decompose_padding", adapt(&Schedule::decompose_padding), "block"_a, "loop"_a,
           "Fills in the padding before `loop`, in the block that it returns. `block` copies the inside.")
      .def("blockize", adapt(&Schedule::blockize), "loop"_a,
           "Wraps the nest that starts at `loop` in a block over its tiles.")
      .def("tensorize", adapt(nb::overload_cast<LoopRef, std::string_view>(&Schedule::tensorize)), "nest"_a,
           "intrinsic"_a,
           "Puts a registered intrinsic in place of the nest that starts at a loop, or that fills a block.")
      .def("tensorize", adapt(nb::overload_cast<BlockRef, std::string_view>(&Schedule::tensorize)), "nest"_a,
           "intrinsic"_a)
      .def("choose", &Schedule::choose, "name"_a, "options"_a,
           "One of `options`, which are ints, best first: the first, unless tuning has found a better one.")
      .def("apply_rule", adapt(&Schedule::apply_rule), "rule"_a, "block"_a, "target"_a = "cpu",
           "Schedules one block with one of the target's built-in rules, by name.");
}

}  // namespace

void bind_schedule(nb::module_& module) {
  Class type(
      module, "Schedule",
      "A program, and the steps that decide how it runs. Printing it shows the program.\n\n"
      "A step that is accepted never changes the result, beyond the order of a floating-point reduction.\n"
      "A step that is refused raises ScheduleError and changes nothing. Wherever a block is wanted, its\n"
      "name will do.");
  const auto copy = [](const Schedule& s) { return s; };
  type.def(nb::init<const std::vector<Tensor>&, const std::vector<Tensor>&, std::string>(), "inputs"_a,
           "outputs"_a, "name"_a = "main")
      .def("copy", copy, "An independent schedule, in which the same handles are valid.")
      .def("__copy__", copy)
      .def_prop_ro("trace", &Schedule::trace, "The steps so far, one a line, as `replay` reads them.")
      .def("replay", &Schedule::replay, "trace"_a, "Takes all the steps of a trace, or none of them.")
      .def("interpret", interpret, "feeds"_a.none(),
           "Like Model.run, but in the interpreter, which rejects accesses out of bounds, reads of memory "
           "that\n"
           "nothing has written, and parallel iterations that conflict.")
      .def("__str__", &Schedule::to_string)
      .def("__repr__", [](const Schedule& s) {
        const auto names = map(named(s, s.get_blocks()), &BlockHandle::name);
        return fmt::format("<kiln.Schedule of {}>", fmt::join(names, ", "));
      });
  type.attr("__module__") = "kiln";
  bind_queries(type);
  bind_loop_steps(type);
  bind_placement_steps(type);
  bind_memory_steps(type);
  bind_block_steps(type);

  module.def("register_intrinsic", &register_intrinsic, "name"_a, "description"_a, "implementation"_a,
             "Makes an intrinsic known to Schedule.tensorize.\n\n"
             "Both are IR text, of functions with the same parameters. `description` is one block in a loop\n"
             "nest, and `implementation` must have the same effect.");
}

}  // namespace kiln::python
