#include "kiln/model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "bindings/arrays.h"
#include "bindings/bindings.h"
#include "bindings/cuda_tensor.h"
#include "bindings/exprs.h"
#include "bindings/interruptible.h"
#include "kiln/stream.h"
#include "runtime/cpu/features.h"
#include "runtime/random_keys.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/os/cores.h"
#include "support/scope_exit.h"

namespace kiln::python {
namespace {

using namespace nb::literals;

/// `runner` is the model, or one of its streams.
nb::dict run_on(auto& runner, const Model& model, nb::handle mapping, nb::handle cuda_stream) {
  const bool waits = cuda_stream.is_none();
  const CudaStream stream = waits ? nullptr : to_cuda_stream(cuda_stream, "cuda_stream");
  const Feeds feeds = to_feeds(mapping, CudaTensors::Accept, stream);
  std::vector<Array> arrays;
  {
    const Interruptible interruptible;
    arrays = waits ? runner.run(feeds) : runner.enqueue(feeds, stream);
  }
  nb::dict outputs;
  for (size_t i = 0; i < arrays.size(); ++i) {
    outputs[nb::cast(model.outputs()[i].name)] = to_python(std::move(arrays[i]));
  }
  return outputs;
}

nb::dict run(const Model& model, nb::handle mapping, nb::handle cuda_stream) {
  return run_on(model, model, mapping, cuda_stream);
}

nb::dict run_stream(Stream& stream, nb::handle mapping, nb::handle cuda_stream) {
  return run_on(stream, stream.model(), mapping, cuda_stream);
}

std::vector<double> profile_stream(Stream& stream, nb::handle mapping) {
  const Feeds feeds = to_feeds(mapping, CudaTensors::Accept);
  const Interruptible interruptible;
  return map(stream.profile(feeds), &LaunchCost::seconds);
}

nb::dict state_of(const Stream& stream) {
  Feeds values;
  {
    const WithoutGil without_gil;
    values = stream.state();
  }
  nb::dict arrays;
  for (const StateInfo& state : stream.model().state()) {
    arrays[nb::cast(state.input.name)] = to_numpy(values.at(state.input.name));
  }
  return arrays;
}

void set_state(Stream& stream, nb::handle mapping) {
  const Feeds values = to_feeds(mapping);
  const WithoutGil without_gil;
  stream.set_state(values);
}

Model load(const std::filesystem::path& path, int threads, bool share) {
  Model model = share ? Model::load_shared(path, threads) : Model::load(path, threads);
  try {
    model.prepare();
  } catch (const Error&) {
    rethrow_with_context(path.string());
  }
  return model;
}

/// A model that takes every core here takes every core where it arrives.
nb::tuple pickled(const Model& model) {
  const int threads = model.threads() == available_cores() ? 0 : model.threads();
  return nb::make_tuple(copy_to_bytes(model.to_bytes()), threads);
}

void unpickle(Model& model, const std::tuple<nb::bytes, int>& state) {
  const auto& [bytes, threads] = state;
  new (&model) Model(Model::from_bytes(copy_from_bytes(bytes), threads));
}

std::map<std::string, std::pair<int64_t, int64_t>> dim_ranges(const Model& model) {
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;
  for (const auto& [name, min, max] : model.dims()) ranges[name] = {min, max};
  return ranges;
}

std::string describe(const std::vector<PortInfo>& ports) {
  return fmt::format(
      "{}", fmt::join(map(ports, [](const PortInfo& port) { return printable(to_string(port)); }), ", "));
}

void bind_port(nb::module_& module) {
  nb::class_<PortInfo>(module, "Port", "An input or an output of a model.")
      .def_ro("name", &PortInfo::name)
      .def_prop_ro(
          "dtype", [](const PortInfo& port) { return to_numpy_dtype(port.dtype); },
          "The element type, as a numpy.dtype.")
      .def_prop_ro(
          "shape", [](const PortInfo& port) { return nb::tuple(nb::cast(port.shape)); },
          "An int for each fixed extent, and a str for each that depends on named dimensions.")
      .def("__repr__",
           [](const PortInfo& port) { return fmt::format("<kiln.Port {}>", printable(to_string(port))); })
      .attr("__module__") = "kiln";
}

void bind_stream(nb::module_& module) {
  nb::class_<StateInfo>(module, "State", "An input of the source model that streams hold from run to run.")
      .def_ro("input", &StateInfo::input)
      .def_ro("output", &StateInfo::output, "The source model's output that gives its next value.")
      .def_ro("axis", &StateInfo::axis, "Of a cache, which is written in place: the axis of its positions.")
      .def("__repr__",
           [](const StateInfo& state) { return fmt::format("<kiln.State {}>", printable(to_string(state))); })
      .attr("__module__") = "kiln";

  const nb::call_guard<WithoutGil> without_gil;
  nb::class_<Stream>(module, "Stream",
                     "One conversation with a model that has state, for one thread at a time.")
      .def("run", run_stream, "feeds"_a.none(), nb::kw_only(), "cuda_stream"_a = nb::none(),
           "Like `Model.run`, on this state. A run that fails leaves the state as it was.")
      .def("profile", profile_stream, "feeds"_a.none(),
           "Runs once, and returns the seconds of each of the model's launches.")
      .def("reset", &Stream::reset, without_gil, "Makes it as it was at first, and releases its memory.")
      .def("truncate", &Stream::truncate, "length"_a, without_gil,
           "Forgets all but the first `length` positions of its caches.")
      .def("fork", &Stream::fork, without_gil, "A stream with a copy of the state.")
      .def_prop_ro("length", &Stream::length, "How many positions its caches have.")
      .def_prop_rw("state", state_of, set_state,
                   "A copy of each state, by its input's name. Assign a whole mapping to change them.")
      .attr("__module__") = "kiln";
}

void bind_stop(nb::module_& module) {
  const auto call = [](const Stop& stop, const nb::callable& function) {
    const Stop* const outer = std::exchange(Stop::current, &stop);
    const ScopeExit leave([&] { Stop::current = outer; });
    return function();
  };
  nb::class_<Stop>(module, "Stop")
      .def(nb::init<>())
      .def_prop_rw(
          "is_requested", [](const Stop& stop) { return stop.is_requested.load(); },
          [](Stop& stop, bool is_requested) { stop.is_requested = is_requested; })
      .def("call", call, "function"_a, "Calls it. Any run or compile in that fails soon after a request.");
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_stop(module);
  module.def("seed_runs", runtime::seed_keys, "seed"_a);
  bind_port(module);
  bind_stream(module);
  const nb::call_guard<WithoutGil> without_gil;
  nb::class_<Model>(module, "Model", "A compiled model. Any number of threads may run it at once.")
      .def(nb::init<const Model&>(), "model"_a)
      .def(
          "run", run, "feeds"_a.none(), nb::kw_only(), "cuda_stream"_a = nb::none(),
          "Runs the model on a mapping from input names to NumPy arrays or DLPack tensors.\n\n"
          "Returns a new array for each output, by name, in the graph's order. Dense inputs are not\n"
          "copied, and none is cast. The GIL is released meanwhile. If an input is on a CUDA device, the\n"
          "outputs stay there, as DLPack tensors.\n\n"
          "With `cuda_stream`, the handle of a CUDA stream, the run is queued there and not waited for, and\n"
          "its outputs are on the device.")
      .def("stream", &Model::stream,
           "A new stream. Its caches start empty, and its other state as zeros or its first value.")
      .def("save", &Model::save, "path"_a, without_gil, "Writes a .kiln file, whole or not at all.")
      .def_prop_ro("inputs", &Model::inputs, "The inputs, in the graph's order.")
      .def_prop_ro("outputs", &Model::outputs, "The outputs, in the graph's order.")
      .def_prop_ro("state", &Model::state, "What streams hold, which is neither fed nor returned.")
      .def_prop_ro("dims", dim_ranges,
                   "The least and greatest size of each dimension that the inputs decide.")
      .def_prop_ro("launches", &Model::launches, "The calls of kernels, in the program's order.")
      .def_prop_ro("memory", &Model::memory, "The sizes of the code, the weights and the activations.")
      .def_prop_ro("target", &Model::target, "The target that the model was compiled for.")
      .def_prop_ro("threads", &Model::threads, "The most threads that one run uses.")
      .def("__getstate__", pickled)
      .def("__setstate__", unpickle)
      .def("__repr__",
           [](const Model& model) {
             return fmt::format("<kiln.Model ({}) -> ({})>", describe(model.inputs()),
                                describe(model.outputs()));
           })
      .attr("__module__") = "kiln";
  module.def("load", load, "path"_a, "threads"_a, "share"_a, without_gil);
}

}  // namespace kiln::python
