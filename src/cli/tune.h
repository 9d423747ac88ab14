#pragma once

#include "tuner/tune.h"

namespace kiln::cli {

/// Ray is a Python library, so only a command that runs inside Python has this.
inline std::function<std::unique_ptr<tuner::Machines>(const std::string& address, const tuner::Job&)>
    connect_to_ray;

}  // namespace kiln::cli
