#include "runtime/file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/encoding.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/foreign_files.h"
#include "support/os/write_file.h"

namespace kiln::runtime {
namespace {

using Bytes = std::span<const std::byte>;

/// A transfer that drops the high bit or rewrites line ends spoils this first.
constexpr std::array<char, 8> kMagic = {'\x89', 'K', 'I', 'L', 'N', '\r', '\n', '\0'};

/// The largest page in common use.
constexpr size_t kWeightAlignment = 16384;

struct Section {
  uint64_t size = 0;
  uint64_t checksum = 0;
};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kFormat;
  Section program;
  Section code;
  Section weights;
  /// Of the fields above.
  uint64_t checksum = 0;
};
static_assert(sizeof(Header) == 72);

uint64_t checksum(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Bytes header_bytes(const Header& header) { return std::as_bytes(std::span(&header, 1)); }

uint64_t header_checksum(const Header& header) {
  return checksum(header_bytes(header).first(offsetof(Header, checksum)));
}

Section describe(Bytes bytes) { return {bytes.size(), checksum(bytes)}; }

size_t padding_before_weights(const Header& header) {
  if (header.weights.size == 0) return 0;
  return -(sizeof(Header) + header.program.size + header.code.size) % kWeightAlignment;
}

Header parse_header(Bytes file) {
  if (!starts_like_kiln_file(file)) {
    reject_foreign_file(file);
    fail("this is not a .kiln file");
  }
  Header header;
  if (file.size() < sizeof(header)) fail("the file is truncated: it ends in its header");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version < 1 || header.version > kFormat) {
    fail(
        "the file is in format {}, and this release of Kiln reads formats 1 to {}\n"
        "  hint: use a later release, or compile the model again",
        header.version, kFormat);
  }
  if (header.checksum != header_checksum(header)) {
    fail("the file is damaged: the checksum of its header is wrong");
  }
  return header;
}

/// Calls `use` with the parts of the file, in order.
auto with_file_parts(const Program& program, const auto& use) {
  const std::vector<std::byte> encoded = encode(program);
  const Bytes code = bytes_of(program.code);
  const Bytes weights = bytes_of(program.weights);
  Header header{.program = describe(encoded), .code = describe(code), .weights = describe(weights)};
  header.checksum = header_checksum(header);
  const std::vector<std::byte> padding(padding_before_weights(header));
  return use(std::vector<Bytes>{header_bytes(header), encoded, code, padding, weights});
}

}  // namespace

bool starts_like_kiln_file(Bytes bytes) { return text_of(bytes).starts_with({kMagic.data(), kMagic.size()}); }

void write_kiln_file(const Program& program, const std::filesystem::path& path, Sync sync, Readers readers) {
  with_file_parts(program, [&](const std::vector<Bytes>& parts) { write_file(path, parts, sync, readers); });
}

Array kiln_file_bytes(const Program& program) {
  return with_file_parts(program, [](const std::vector<Bytes>& parts) {
    int64_t size = 0;
    for (const Bytes part : parts) size += std::ssize(part);
    Array file(DType::U8, {size});
    std::byte* end = file.data();
    for (const Bytes part : parts) end = std::ranges::copy(part, end).out;
    return file;
  });
}

Program parse_kiln_file(const Array& file) {
  const Header header = parse_header(bytes_of(file));
  size_t position = sizeof(header);
  const auto take = [&](size_t size, std::string_view name) {
    if (size > file.byte_size() - position) fail("the file is truncated: it ends in its {}", name);
    return byte_slice(file, std::exchange(position, position + size), size);
  };
  const auto take_section = [&](const Section& section, std::string_view name) {
    Array bytes = take(section.size, name);
    if (checksum(bytes_of(bytes)) != section.checksum) {
      fail("the file is damaged: the checksum of its {} is wrong", name);
    }
    return bytes;
  };

  Program program = decode(bytes_of(take_section(header.program, "program")), header.version);
  program.code = take_section(header.code, "code");
  const Array padding = take(padding_before_weights(header), "padding");
  if (text_of(bytes_of(padding)).find_first_not_of('\0') != std::string_view::npos) {
    fail("the file is damaged: its padding is not zero");
  }
  if (header.weights.size != 0) program.weights = take_section(header.weights, "weights");
  if (position != file.byte_size()) {
    fail("the file is damaged: {} bytes follow its end", file.byte_size() - position);
  }
  return program;
}

}  // namespace kiln::runtime
