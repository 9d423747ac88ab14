#pragma once

#include <string>
#include <vector>

#include "compute/stage.h"

namespace kiln {

/// The stage as one block in a plain loop nest: a loop for each axis, spatial ones first.
Stmt to_loop_nest(const Stage& stage);

/// The stages one after another. What they write is allocated, unless it is among `outputs`.
Function to_function(std::string name, const std::vector<Stage>& stages, std::vector<Buffer> inputs,
                     std::vector<Buffer> outputs);

/// The function that computes `outputs` from `inputs`. It rejects reads that are out of bounds.
Function to_function(std::string name, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);

/// Fails unless every index is proved to fit. Those that come from data are the author's to clamp.
void check_bounds(const Stage& stage);

/// A map that copies `source` into a new buffer.
Stage copy_stage(const Buffer& source, std::string name);

}  // namespace kiln
