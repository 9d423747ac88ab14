// The search, which is a hill climb on whole models.
//
// A *choice* is a question that a rule or a pass leaves to tuning, and its *subject* is the kernel or the
// stage that it is about. A *candidate* is a subject's answers with one of them changed. The best model so
// far is the *champion*. Each round:
//
// 1. Proposes a candidate for each of many subjects.
// 2. Compiles one *challenger* with all of them, in a child process, and checks its outputs against the
//    untuned model's. If it is wrong, crashes or hangs, the candidates are halved until the one at fault is
//    found.
// 3. Times each launch of both models in alternating turns, and judges each candidate by its own launches.
// 4. Commits the results in one transaction, so that a tuner that is killed loses only one round.
//
// At the end, the champion races the model as it was from end to end. Only if it wins do its winners become
// *records*, which compiles use. The records and the winners that await this are the *leaders*, from which
// any search starts.

#include "tuner/search.h"

#include "driver/warn.h"
#include "runtime/backend.h"
#include "support/containers.h"
#include "support/error.h"
#include "tuner/candidates.h"
#include "tuner/clock.h"

namespace kiln::tuner {
namespace {

constexpr int kSurveyTurns = 3;
constexpr int kTrialTurns = 12;
constexpr int kConfirmingTurns = 30;

/// Two copies of one kernel can differ by nearly this in every turn, through where they and their data lie.
constexpr double kLeastSpeedup = 1.02;
/// How many times longer than the champion a challenger may take over anything.
constexpr double kPatience = 5;

Decisions decisions_in(const Records& records, const std::string& subject) {
  const auto record = records.find(subject);
  return record == records.end() ? Decisions() : record->second;
}

/// An OpenCL driver may have had the champion in its cache, and so not shown how slowly it compiles.
double usual_time_limit(std::string_view target, double first_survey_seconds) {
  const bool driver_compiles = contains(std::array{"opencl", "adreno"}, runtime::target_kind(target));
  const double least_seconds = driver_compiles ? 60 : 5;
  return least_seconds + kPatience * first_survey_seconds;
}

/// In a race, the challenger is what the champion would replace.
Verdict champions_verdict(const Result& race) {
  return {race.challenger.whole_costs, race.champion.whole_costs};
}

[[noreturn]] void give_up(const Failure& failure) { fail("cannot tune the model: {}", failure.reason); }

}  // namespace

Search::Search(const Job& job, const TuneOptions& options, const Database& database, Machines& machines,
               double start)
    : job_(job),
      options_(options),
      database_(database),
      machines_(machines),
      target_(tuning_target(job.options.target)),
      start_(start) {
  report_.target = target_;
}

TuneReport Search::run() {
  Activity activity("tuning", std::llround(std::ceil(options_.budget_seconds)));
  follow_leaders();
  time_limit_ = options_.time_limit_seconds > 0 ? options_.time_limit_seconds
                                                : usual_time_limit(target_, survey_seconds_);
  round_seconds_ = survey_seconds_ + 2 * kTrialTurns * turn_seconds_;
  if (const double least = seconds_with_one_more_round(); least >= options_.budget_seconds) {
    warn(job_.options, fmt::format("the budget is too small to try anything: one round takes about {:.0f} s",
                                   std::ceil(least)));
  }

  climb(activity);
  // A champion that the whole model refutes gives way to an earlier one, with neighbours still untried.
  while (!confirm(activity) && report_.is_complete) {
    follow_leaders();
    if (!climb(activity)) break;
  }
  return report_;
}

/// Plays rounds while there are candidates and time. Returns whether it played any.
bool Search::climb(Activity& activity) {
  bool has_played = false;
  report_.is_complete = false;
  while (seconds_with_one_more_round() < options_.budget_seconds) {
    while (static_cast<double>(activity.done() + 1) < now() - start_) activity.advance();
    activity.rename(fmt::format("tuning: {} candidates tried, {} choices improved", report_.tried,
                                departures_from({}).size()));
    const std::vector<Records> batches = next_batches();
    report_.is_complete = batches.empty();
    if (report_.is_complete) break;
    play_round(batches);
    follow_leaders();
    has_played = true;
  }
  return has_played;
}

/// Makes the champion of the best that any tuner has found.
void Search::follow_leaders() {
  const Records leaders = database_.leaders(target_);
  if (!survey_.launch_costs.empty() && departures_from(leaders).empty()) return;
  if (survey(leaders)) {
    // Winners may fail together where each passed alone, as when their rounding errors add up.
    const Records records = database_.records(target_);
    if (const auto failure = survey(records)) give_up(*failure);
    database_.reject_winners(target_, map(survey_.subjects, [](const auto& entry) { return entry.first; }));
  }
  // Where a decision is no longer offered, the rule has changed, and its old trials mean nothing either.
  const std::vector<std::string> outdated = departures_from(champion_);
  database_.forget(target_, outdated);
  for (const std::string& subject : outdated) champion_.erase(subject);
}

std::optional<Failure> Search::survey(const Records& records) {
  const double start = now();
  Result result = play({{.champion = records, .launch_turns = kSurveyTurns}})[0];
  if (result.failure) return result.failure;
  champion_ = records;
  survey_ = std::move(result.champion);
  survey_seconds_ = now() - start;
  turn_seconds_ = result.turn_seconds;
  return std::nullopt;
}

/// A round is followed by a survey, and the last by a race, whose other entrant has been compiled before.
double Search::seconds_with_one_more_round() const {
  const double race_seconds = 2 * (kSurveyTurns + kConfirmingTurns) * turn_seconds_;
  return now() - start_ + round_seconds_ + 1.25 * survey_seconds_ + race_seconds;
}

/// One for each machine, or as many as there are.
std::vector<Records> Search::next_batches() {
  std::vector<Records> batches;
  for (; batches.size() < machines_.count() && !replays_.empty(); replays_.pop_front()) {
    std::erase_if(replays_.front(),
                  [&](const auto& entry) { return !survey_.subjects.contains(entry.first); });
    if (!replays_.front().empty()) batches.push_back(replays_.front());
  }
  // What another tuner has begun comes last, and not never: that tuner may have been killed.
  for (const Unfinished unfinished : {Unfinished::Included, Unfinished::Excluded}) {
    Trials tried = database_.trials(target_, unfinished);
    while (batches.size() < machines_.count()) {
      const Records batch = propose(survey_, tried);
      if (batch.empty()) break;
      batches.push_back(batch);
    }
    if (!batches.empty()) break;
  }
  return batches;
}

void Search::play_round(const std::vector<Records>& batches) {
  const double start = now();
  std::vector<Match> matches;
  std::vector<Finding> begun;
  for (const Records& batch : batches) {
    matches.push_back({.champion = champion_,
                       .challenger = Entrant{champion_, batch},
                       .launch_turns = kTrialTurns,
                       .time_limit = time_limit_ + (1 + kPatience) * kTrialTurns * turn_seconds_});
    for (const auto& [subject, decisions] : batch)
      begun.push_back(finding(subject, decisions, Outcome::Begun));
  }
  database_.add_trials(target_, begun);

  std::vector<Finding> findings;
  const std::vector<Result> results = play(matches);
  for (size_t i = 0; i < batches.size(); ++i) {
    const std::optional<Failure>& failure = results[i].failure;
    if (failure && failure->is_champions) give_up(*failure);
    append(findings, failure ? narrow_down(batches[i], *failure) : judge(batches[i], results[i]));
    if (!failure) report_.tried += std::ssize(batches[i]);
  }
  settle(std::move(findings));
  if (std::ranges::none_of(results, [](const Result& result) { return result.failure.has_value(); })) {
    round_seconds_ = now() - start;
  }
}

std::vector<Finding> Search::judge(const Records& batch, const Result& result) const {
  std::vector<Finding> findings;
  for (const auto& [subject, decisions] : batch) {
    Finding trial = finding(subject, decisions, Outcome::Lost);
    if (result.challenger.subjects.contains(subject) && result.champion.subjects.contains(subject)) {
      const Verdict verdict(result.champion.costs_of(subject), result.challenger.costs_of(subject));
      trial.speedup = verdict.speedup();
      // A changed answer may have taken a later question away.
      const Decisions taken = result.challenger.subjects.at(subject).decisions();
      if (verdict.is_faster() && verdict.speedup() >= kLeastSpeedup &&
          taken != decisions_in(champion_, subject)) {
        findings.push_back({subject, trial.label, taken, Outcome::Won, verdict.speedup()});
      }
    }
    findings.push_back(trial);
  }
  return findings;
}

/// Drops the candidate at fault if that is known, and otherwise has each half of the batch played again.
std::vector<Finding> Search::narrow_down(Records batch, const Failure& failure) {
  const auto culprit = batch.size() == 1 ? batch.begin() : batch.find(failure.culprit);
  if (culprit == batch.end()) {
    const auto middle = std::next(batch.begin(), std::ssize(batch) / 2);
    replays_.emplace_back(batch.begin(), middle);
    replays_.emplace_back(middle, batch.end());
    return {};
  }
  Finding dropped = finding(culprit->first, culprit->second, Outcome::Failed);
  dropped.detail = failure.reason;
  ++report_.tried;
  const std::string answers =
      dropped.decisions.empty() ? "the rule's own choices" : to_string(dropped.decisions);
  report_.failures.push_back(
      fmt::format("{} with {}: {}", printable(dropped.label), answers, dropped.detail));
  batch.erase(culprit);
  replays_.push_back(std::move(batch));
  return {dropped};
}

/// Commits a round. Several machines may each have found a winner for one subject, and only the best stays
/// one.
void Search::settle(std::vector<Finding> findings) {
  std::ranges::sort(findings, std::greater(), &Finding::speedup);
  std::set<std::string> beaten;
  for (Finding& trial : findings) {
    if (trial.outcome == Outcome::Won && !beaten.insert(trial.subject).second) trial.outcome = Outcome::Lost;
  }
  // The rule's own choice was never a candidate, and need not become one.
  for (const std::string& subject : beaten) {
    findings.push_back(finding(subject, decisions_in(champion_, subject), Outcome::Lost));
  }
  database_.add_trials(target_, findings);
}

/// A kernel may gain at the expense of the next, so winners become records only if the whole model is faster.
/// Returns whether the leaders stand.
bool Search::confirm(Activity& activity) {
  activity.rename("tuning: timing the whole model");
  report_.unconfirmed = 0;
  report_.speedup = 1;
  report_.choices.clear();
  bool leaders_stand = true;
  const Records records = database_.records(target_);
  std::optional<Result> race;
  if (const std::vector<std::string> winners = departures_from(records); !winners.empty()) {
    race = race_against(records);
    if (const Verdict verdict = champions_verdict(*race); verdict.is_faster()) {
      database_.set_records(target_, map(winners, [&](const std::string& subject) {
                              return finding(subject, decisions_in(champion_, subject), Outcome::Kept);
                            }));
    } else {
      // A gain too small to be sure of is left for a later search to add to.
      if (verdict.speedup() > 1) {
        report_.unconfirmed = std::ssize(winners);
      } else {
        database_.reject_winners(target_, winners);
        leaders_stand = false;
      }
      champion_ = records;
      survey_ = race->challenger;
      race.reset();
    }
  }

  const std::vector<std::string> tuned = departures_from({});
  if (tuned.empty()) return leaders_stand;
  const auto is_untuned = [](const auto& entry) { return entry.second.decisions().empty(); };
  if (!race || !std::ranges::all_of(race->challenger.subjects, is_untuned)) race = race_against({});
  // Records that were found in another model, or with other threads, may not suit this one.
  if (champions_verdict(*race).is_slower()) {
    database_.set_records(
        target_, map(tuned, [&](const auto& subject) { return finding(subject, {}, Outcome::Kept); }));
    return false;
  }
  report_.speedup = champions_verdict(*race).speedup();
  describe_choices(*race);
  return leaders_stand;
}

Result Search::race_against(const Records& rival) {
  const Result race = play({{champion_, Entrant{rival}, kSurveyTurns, kConfirmingTurns}})[0];
  if (race.failure) give_up(*race.failure);
  return race;
}

/// `race` is against the untuned model.
void Search::describe_choices(const Result& race) {
  for (const auto& [key, subject] : race.champion.subjects) {
    std::optional<double> speedup;
    if (race.challenger.subjects.contains(key)) {
      speedup = Verdict(race.challenger.costs_of(key), race.champion.costs_of(key)).speedup();
    }
    for (const auto& [name, options, taken] : subject.questions) {
      if (taken == options[0]) continue;
      report_.choices.push_back(
          {subject.label, name, options[0], taken, share_of(race.champion, key), speedup});
    }
  }
  std::ranges::sort(report_.choices, {}, [](const TunedChoice& choice) {
    return std::tuple(-choice.share, choice.subject, choice.name);
  });
}

std::vector<Result> Search::play(const std::vector<Match>& matches) {
  std::vector<Result> results = machines_.play(matches);
  KILN_ASSERT(results.size() == matches.size());
  for (const Result& result : results) {
    for (const std::string& warning : result.warnings) {
      if (warnings_.insert(warning).second) warn(job_.options, warning);
    }
  }
  return results;
}

/// The champion's subjects on which it differs from `records`.
std::vector<std::string> Search::departures_from(const Records& records) const {
  std::vector<std::string> keys;
  for (const auto& [key, subject] : survey_.subjects) {
    if (subject.decisions() != decisions_in(records, key)) keys.push_back(key);
  }
  return keys;
}

Finding Search::finding(const std::string& subject, const Decisions& decisions, Outcome outcome) const {
  return {subject, survey_.subjects.at(subject).label, decisions, outcome};
}

}  // namespace kiln::tuner
