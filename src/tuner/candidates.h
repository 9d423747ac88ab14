#pragma once

#include "tuner/match.h"

namespace kiln::tuner {

/// The next candidates to try against the model that `survey` shows. No two affect the same launch, so one
/// match can judge them all. They are added to `tried`. There are none once the search is complete.
Records propose(const Showing& survey, Trials& tried);

/// The part of the model's cost that a subject's choices affect.
double share_of(const Showing& showing, const std::string& subject);

}  // namespace kiln::tuner
