#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace kiln::runtime {

constexpr bool has_operands(const Size& size) { return size.kind > Size::Kind::Dim; }

/// The dim that a size is, if it is nothing more.
std::optional<size_t> as_dim(const Size& size);

/// The value of one size, given those of the dims and of the sizes before it. Overflow is an error.
int64_t evaluate(const Size& size, std::span<const int64_t> dims, std::span<const int64_t> earlier);

/// Fails with the check's message, unless it holds for these values of the sizes.
void enforce(const Check& check, std::span<const int64_t> sizes);

/// How many Checks the program starts with. They test the shapes of the inputs, before any memory is used.
size_t count_opening_checks(const Program& program);

/// The memory that an image takes at the given size.
int64_t bytes_of_image(const Image& image, int64_t width, int64_t height);

/// Which dims are an extent of some input, or of some state.
std::vector<bool> dims_set_by_inputs(const Program& program);

/// Which dims are late: those that a ReadSize, a Loop or a Draw sets during a run.
std::vector<bool> dims_set_by_instructions(const Program& program);

/// Which outputs get their memory, and so their final shape, from an Allocate.
std::vector<bool> outputs_allocated_by_instructions(const Program& program);

/// Which sizes depend on any of the marked dims.
std::vector<bool> sizes_depending_on(const Program& program, const std::vector<bool>& dims);

/// The value of each size that is the same in every run.
std::vector<std::optional<int64_t>> fixed_sizes(const Program& program);

/// A size in terms of its dims, such as "past + 1".
std::string size_to_string(const Program& program, SizeId size);

}  // namespace kiln::runtime
