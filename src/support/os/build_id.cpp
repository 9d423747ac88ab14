#include "support/os/build_id.h"

#include <link.h>

#include <algorithm>
#include <cstring>

#include "support/digest.h"
#include "support/error.h"
#include "support/integer.h"

namespace kiln {
namespace {

using Bytes = std::span<const std::byte>;
using Segment = ElfW(Phdr);

std::span<const Segment> segments_of(const dl_phdr_info& object) {
  return {object.dlpi_phdr, object.dlpi_phnum};
}

Bytes contents(const dl_phdr_info& object, const Segment& segment) {
  return {reinterpret_cast<const std::byte*>(object.dlpi_addr + segment.p_vaddr), segment.p_filesz};
}

dl_phdr_info object_at(const void* address) {
  struct Search {
    uintptr_t address;
    dl_phdr_info found;
  } search{reinterpret_cast<uintptr_t>(address), {}};
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* data) -> int {
    auto& [wanted, found] = *static_cast<Search*>(data);
    found = *object;
    return std::ranges::any_of(
        segments_of(found), [&, offset = wanted - found.dlpi_addr](const Segment& segment) {
          return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
        });
  };
  KILN_ASSERT(dl_iterate_phdr(visit, &search) != 0);
  return search.found;
}

/// Empty if the notes have none.
Bytes find_build_id(Bytes notes, int64_t alignment) {
  for (ElfW(Nhdr) note; notes.size() >= sizeof(note);) {
    std::memcpy(&note, notes.data(), sizeof(note));
    const auto start = static_cast<size_t>(round_up(int64_t{sizeof(note)} + note.n_namesz, alignment));
    const size_t end = start + static_cast<size_t>(round_up(note.n_descsz, alignment));
    if (end > notes.size()) break;
    const bool is_gnu = note.n_namesz == 4 && std::memcmp(&notes[sizeof(note)], "GNU", 4) == 0;
    if (is_gnu && note.n_type == NT_GNU_BUILD_ID) return notes.subspan(start, note.n_descsz);
    notes = notes.subspan(end);
  }
  return {};
}

}  // namespace

std::string build_id_at(const void* address) {
  const dl_phdr_info object = object_at(address);
  for (const Segment& segment : segments_of(object)) {
    if (segment.p_type != PT_NOTE) continue;
    const Bytes id = find_build_id(contents(object, segment), segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return digest(id);
  }
  // The linker left no id, so the code and the constants stand for themselves.
  std::string digests;
  for (const Segment& segment : segments_of(object)) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R) {
      digests += digest(contents(object, segment));
    }
  }
  return digest(std::as_bytes(std::span(digests)));
}

}  // namespace kiln
