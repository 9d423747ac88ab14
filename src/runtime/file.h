#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "runtime/program.h"
#include "support/os/write_file.h"

namespace kiln::runtime {

// The .kiln file, which docs/formats.md specifies: a header, the encoded program, the code, and the weights,
// which start on a page so that they can be mapped. Each part has a checksum. The file holds native code, so
// the checksums guard against damage and not against tampering.

bool starts_like_kiln_file(std::span<const std::byte> bytes);

void write_kiln_file(const Program& program, const std::filesystem::path& path, Sync sync = Sync::Yes,
                     Readers readers = Readers::Usual);
Array kiln_file_bytes(const Program& program);

/// Checks every byte of `file`, which must be aligned to 64. The code and the weights stay in it.
/// The result still needs `validate`.
Program parse_kiln_file(const Array& file);

}  // namespace kiln::runtime
