#pragma once

#include "kiln/tune.h"
#include "tuner/machine.h"

namespace kiln::tuner {

/// Finds other machines for a job, whose target has all of its attributes.
using Connect = std::function<std::unique_ptr<Machines>(const Job&)>;

/// `kiln::tune`, on this machine unless there is a `connect`. The job's inputs are taken from `options`.
TuneReport tune(Job job, const std::filesystem::path& database, const TuneOptions& options,
                const Connect& connect = {});

}  // namespace kiln::tuner
