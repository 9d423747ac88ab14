#include "tuner/referee.h"

#include "check/check.h"
#include "check/random_feeds.h"
#include "ir/scalar.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/scope_exit.h"
#include "tuner/clock.h"

namespace kiln::tuner {
namespace {

/// One turn: the least of each cost over a few runs. The other entrant has just had the caches, so a model
/// that fits them needs a first run to take them back.
std::vector<double> least_costs(FunctionRef<std::vector<double>()> run) {
  constexpr double kTurnSeconds = 0.04;
  constexpr int kMostRuns = 6;
  const double end = now() + kTurnSeconds;
  std::vector<double> least = run();
  for (int runs = 1; runs < kMostRuns && now() < end; ++runs) {
    std::ranges::transform(least, run(), least.begin(), std::ranges::min);
  }
  return least;
}

bool is_all_nan(const Array& array) {
  for (int64_t i = 0; is_float(array.dtype()) && i < array.size(); ++i) {
    if (!std::isnan(read_scalar(array.dtype(), array.data() + i * size_of(array.dtype())).real())) {
      return false;
    }
  }
  return is_float(array.dtype()) && array.size() > 0;
}

}  // namespace

Result Referee::play(const Match& match) {
  Result result;
  std::vector<Compiled> entrants;
  try {
    crown(match.champion);
    entrants.push_back(*champion_);
    if (match.challenger) entrants.push_back(compile_and_check(*match.challenger));
    take_turns(match, entrants, result);
  } catch (const std::exception& error) {
    const bool is_champions = entrants.empty() || !match.challenger;
    result.failure = {printable(error.what(), Newlines::Keep), culprit_, is_champions};
  }
  result.warnings = warnings_;
  return result;
}

Referee::Compiled Referee::compile(const Entrant& entrant) {
  CompileOptions options = job_.options;
  // Entrants are held to one set of results.
  options.seed = 0;
  // A challenger's warnings are the champion's, or about kernels that only it has.
  options.warn = [&](const std::string& warning) {
    if (entrant.candidates.empty()) warnings_.insert(printable(warning, Newlines::Keep));
  };
  Trial trial{Answers(options.precision, entrant.records, entrant.candidates), memo_};
  const ScopeExit note_culprit([&] { culprit_ = trial.culprit; });
  Model model = compile_trial(*job_.source, options, trial);
  return {std::move(model), trial.answers.asked().subjects()};
}

Referee::Compiled Referee::compile_and_check(const Entrant& entrant) {
  Compiled compiled = compile(entrant);
  const std::vector<Array> outputs = compiled.model.run(feeds_);
  const double tolerance = usual_tolerance(compiled.model, job_.options.precision);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const auto difference = compare(outputs[i], expected_[i], tolerance)) {
      fail("output '{}' is wrong: {}", compiled.model.outputs()[i].name, *difference);
    }
  }
  return compiled;
}

void Referee::take_reference(const Model& untuned) {
  feeds_ = with_random_feeds(untuned, job_.inputs, job_.options).feeds;
  expected_ = untuned.run(feeds_);
  if (std::ranges::all_of(expected_, is_all_nan)) {
    fail(
        "its outputs are all NaN, so no candidate could be checked\n  hint: give it inputs like its real "
        "ones");
  }
  for (const PortInfo& input : untuned.inputs()) {
    const auto is_named = [](const PortExtent& extent) {
      return std::holds_alternative<std::string>(extent);
    };
    if (job_.inputs.contains(input.name) || std::ranges::none_of(input.shape, is_named)) continue;
    warnings_.insert(
        printable(fmt::format("{} is timed at [{}]; give inputs of the size that matters to you",
                              to_string(input), fmt::join(feeds_.at(input.name).shape(), ", "))));
  }
}

void Referee::crown(const Records& records) {
  if (expected_.empty()) {
    Compiled untuned = compile({});
    take_reference(untuned.model);
    champion_ = std::move(untuned);
  }
  if (champion_ && champions_records_ == records) return;
  champion_.reset();  // So that two sets of weights are the most that is ever held.
  champion_ = compile_and_check({records});
  champions_records_ = records;
}

void Referee::take_turns(const Match& match, const std::vector<Compiled>& entrants, Result& result) const {
  const std::array showings = {&result.champion, &result.challenger};
  for (size_t i = 0; i < entrants.size(); ++i) showings.at(i)->subjects = entrants[i].subjects;

  const double start = now();
  const int turns = match.launch_turns + match.whole_turns;
  for (int turn = 0; turn < turns; ++turn) {
    for (size_t place = 0; place < entrants.size(); ++place) {
      // They take turns at going first, too, so that a drift favours neither.
      const size_t i = (place + turn) % entrants.size();
      if (turn < match.launch_turns) {
        showings.at(i)->launch_costs.push_back(time_launches(entrants[i].model));
      } else {
        showings.at(i)->whole_costs.push_back(time_whole(entrants[i].model));
      }
    }
  }
  result.turn_seconds = (now() - start) / std::max(turns, 1) / static_cast<double>(entrants.size());
}

std::vector<double> Referee::time_launches(const Model& model) const {
  if (job_.count) return job_.count(model);
  return least_costs([&] { return map(model.profile(feeds_), &LaunchCost::seconds); });
}

double Referee::time_whole(const Model& model) const {
  const auto run = [&] {
    const double start = now();
    model.run(feeds_);
    return std::vector{now() - start};
  };
  const std::vector<double> costs = job_.count ? job_.count(model) : least_costs(run);
  return std::accumulate(costs.begin(), costs.end(), 0.0);
}

}  // namespace kiln::tuner
