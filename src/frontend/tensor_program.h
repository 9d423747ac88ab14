#pragma once

#include "frontend/source.h"

namespace kiln {

/// On every target, a program that nobody has scheduled is a graph like any model's. One with steps, or with
/// rules of its author's to come, stays the one function that they were written for.
SourcePtr open_tensor_program(const Schedule& schedule);

}  // namespace kiln
