#include "cli/tune.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/bindings.h"
#include "bindings/exit.h"
#include "bindings/rules.h"
#include "bindings/source.h"
#include "driver/warn.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/os/fork.h"
#include "support/progress.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using namespace tuner;
namespace fs = std::filesystem;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& message) { return nb::bytes(message.data(), message.size()); }

/// As `os.fork` does it, so that rules in Python still work in the child.
ProcessId fork_with_python() {
  const nb::gil_scoped_acquire gil;
  PyOS_BeforeFork();
  const ProcessId process = fork_process();
  const int cause = errno;
  process == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
  errno = cause;
  return process;
}

/// Makes a job fork as Python does. `count` is None, or the function for `Job::count`, and must outlive it.
void adapt_to_python(Job& job, nb::handle count) {
  job.fork = fork_with_python;
  if (count.is_none()) return;
  job.count = [count](const Model& model) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::vector<double>>(count(Model(model)));
  };
}

/// Calls into Python. A kiln.Error from there is Kiln's own again, which the command prints without a
/// traceback.
auto with_python(const auto& call) {
  const nb::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (error.matches(nb::module_::import_("kiln").attr("Error"))) {
      fail("{}", nb::str(error.value()).c_str());
    }
    throw;
  }
}

/// The machines of a Ray cluster, through a kiln._cluster.Cluster.
class Cluster final : public Machines {
 public:
  static std::unique_ptr<Machines> connect(const std::string& address, const Job& job, nb::handle rules,
                                           nb::handle count) {
    const std::string message = encode(job);
    return with_python([&] {
      const auto pass_on = [options = CompileOptions{.warn = job.options.warn}](const std::string& warning) {
        warn(options, warning);
      };
      const nb::object type = nb::module_::import_("kiln._cluster").attr("Cluster");
      auto own = std::make_unique<Cluster>(type(address, job.options.target, nb::cpp_function(pass_on)));
      own->cluster_.attr("start")(to_bytes(message), rules, count);
      return own;
    });
  }

  explicit Cluster(nb::object cluster) : cluster_(std::move(cluster)) {}

  ~Cluster() override {
    const nb::gil_scoped_acquire gil;
    try {
      std::exchange(cluster_, {}).attr("close")();
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("leaving the Ray cluster");
    }
  }

  size_t count() const override {
    return with_python([&] { return nb::len(cluster_); });
  }

  std::vector<Result> play(const std::vector<Match>& matches) override {
    return with_python([&] {
      const auto messages = map(matches, [](const Match& match) { return to_bytes(encode(match)); });
      return map(nb::cast<std::vector<nb::bytes>>(cluster_.attr("play")(messages)),
                 [](const nb::bytes& message) { return decode_result(view_of(message)); });
    });
  }

 private:
  nb::object cluster_;
};

/// Hands progress to a Python function. Python runs its signal handlers on the way, so Ctrl-C stops the work.
class Reporter final : public ProgressListener {
 public:
  explicit Reporter(nb::handle show) : show_(show) {}

 private:
  void on_progress(const Activity& activity) override {
    stop_if_exiting();
    const nb::gil_scoped_acquire gil;
    show_(activity.name(), activity.done(), activity.total());
  }

  nb::handle show_;
};

/// As plain data, which can be pickled.
nb::dict to_dict(const TuneReport& report) {
  nb::dict fields;
  fields["target"] = report.target;
  fields["tried"] = report.tried;
  fields["failures"] = report.failures;
  fields["is_complete"] = report.is_complete;
  fields["unconfirmed"] = report.unconfirmed;
  fields["speedup"] = report.speedup;
  fields["choices"] = map(report.choices, [](const TunedChoice& own) {
    return nb::make_tuple(own.subject, own.name, own.untuned, own.tuned, own.share, own.speedup);
  });
  return fields;
}

nb::dict tune_model(nb::object model, const fs::path& database, const CompileOptions& options, double budget,
                    double time_limit, nb::handle inputs, const std::optional<std::string>& ray,
                    nb::handle rules, nb::handle show, nb::handle count) {
  Job job{to_source(model), options};
  adapt_to_python(job, count);
  const TuneOptions tune_options{budget, time_limit, to_feeds(inputs)};
  Connect connect;
  if (ray) connect = [&](const Job& resolved) { return Cluster::connect(*ray, resolved, rules, count); };

  TuneReport report;
  {
    const WithoutGil release;
    const Reporter reporter(show);
    report = tuner::tune(job, database, tune_options, connect);
  }
  return to_dict(report);
}

/// A machine of a cluster, as the process that Ray has started on it sees it.
class Seat {
 public:
  Seat(const nb::bytes& message, const fs::path& folder, const std::vector<nb::callable>& rules,
       nb::object count)
      : count_(std::move(count)) {
    Job job = decode_job(view_of(message), folder);
    job.options.rules = map(rules, to_rule);
    adapt_to_python(job, count_);
    machine_.emplace(job, find_device(job));
  }

  nb::bytes play(const nb::bytes& message) {
    const Match match = decode_match(view_of(message));
    std::string reply;
    {
      const WithoutGil release;
      reply = encode(machine_->play({match})[0]);
    }
    return to_bytes(reply);
  }

 private:
  nb::object count_;
  std::optional<ThisMachine> machine_;
};

}  // namespace

void bind_tune(nb::module_& module) {
  cli::connect_to_ray = [](const std::string& address, const Job& job) {
    const nb::gil_scoped_acquire gil;
    return Cluster::connect(address, job, nb::tuple(), nb::none());
  };
  module.def("tune", tune_model, "model"_a.none(), "db"_a, "options"_a, "budget"_a, "time_limit"_a,
             "inputs"_a, "ray"_a.none(), "rules"_a, "show"_a, "count"_a = nb::none());
  module.def("merge_tuning", merge_tuning, "db"_a, "others"_a, nb::call_guard<WithoutGil>());
  module.def("can_fork_for", can_fork_for, "target"_a);
  nb::class_<Seat>(module, "_Seat")
      .def(nb::init<const nb::bytes&, const fs::path&, const std::vector<nb::callable>&, nb::object>(),
           "job"_a, "folder"_a, "rules"_a, "count"_a.none())
      .def("play", &Seat::play, "match"_a);
}

}  // namespace kiln::python
