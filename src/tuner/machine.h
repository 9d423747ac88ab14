#pragma once

#include "tuner/match.h"

namespace kiln::tuner {

/// Where matches are played.
class Machines {
 public:
  virtual ~Machines() = default;

  /// How many can be played at once.
  virtual size_t count() const = 0;
  virtual std::vector<Result> play(const std::vector<Match>& matches) = 0;
};

/// Plays in a child process, which lasts until an entrant takes it down. Tuners on one machine or device
/// take turns, so that neither disturbs the other's timing.
class ThisMachine final : public Machines {
 public:
  /// `device`, unless it is empty, is a value for KILN_DEVICE.
  explicit ThisMachine(Job job, std::string device = {}) : job_(std::move(job)), device_(std::move(device)) {}

  size_t count() const override { return 1; }
  std::vector<Result> play(const std::vector<Match>& matches) override;

 private:
  Result play_one(const Match& match);
  Result ask(const Match& match);

  const Job job_;
  const std::string device_;
  std::optional<Child> child_;
};

/// Whether a child of this process could use the target's device: a GPU's driver does not survive a fork.
bool can_fork_for(std::string_view target);

// These two look at devices from a child, so that they start no driver here.

/// The job's target as records name it.
std::string resolve_target(const Job& job);

/// The device here that is like the job's target, as a value for KILN_DEVICE. Throws if there is none.
std::string find_device(const Job& job);

}  // namespace kiln::tuner
