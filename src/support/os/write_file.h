#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace kiln {

/// Whether to wait for the disk. If not, a power cut may leave the file damaged.
enum class Sync : uint8_t { Yes, No };

/// Who may read the file: those who could read the old one, or else whom the umask lets; or its owner alone.
enum class Readers : uint8_t { Usual, Owner };

/// Replaces the file at `path` with `parts`, end to end. Whatever goes wrong, a reader sees the old
/// file or the new one, and a mapping of the old one stays as it was.
void write_file(const std::filesystem::path& path, const std::vector<std::span<const std::byte>>& parts,
                Sync sync = Sync::Yes, Readers readers = Readers::Usual);

/// Fails now if `write_file` plainly would.
void check_writable(const std::filesystem::path& path);

/// Whether this names a file that `write_file` is working on, or left behind when it was killed.
bool is_temporary(const std::filesystem::path& path);

}  // namespace kiln
