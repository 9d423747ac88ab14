#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace kiln {

// Files that people mistake for a model. The errors say what the file is, and what to do.

/// Fails if the bytes are what Git LFS leaves in place of a file that it has not fetched.
void reject_lfs_pointer(std::span<const std::byte> file);

/// The same, and for other frameworks' formats. It goes by a few bytes, which a sound model might have too,
/// so it is for a file that has been refused already.
void reject_foreign_file(std::span<const std::byte> file);

/// Whether it is a .pt2 file, by its content.
bool is_exported_program(const std::filesystem::path& path);

}  // namespace kiln
