#include "cli/npz.h"

#include <zip.h>

#include <limits>
#include <tuple>

#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/npy.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

/// The most that deflate, which is what NumPy uses, can expand its input.
constexpr uint64_t kGreatestExpansion = 1032;

template <auto Release>
using Deleter = std::integral_constant<decltype(Release), Release>;

using Source = std::unique_ptr<zip_source_t, Deleter<zip_source_free>>;
using Archive = std::unique_ptr<zip_t, Deleter<zip_discard>>;
using Entry = std::unique_ptr<zip_file_t, Deleter<zip_fclose>>;

/// `bytes` must outlive the source.
Source source_over(std::span<const std::byte> bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  if (!source) throw std::bad_alloc();
  return source;
}

/// The archive takes a reference of its own to the source. Null if the source is not an archive.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr));
  if (archive) zip_source_keep(source.get());
  return archive;
}

Array unpack(zip_t* archive, const zip_stat_t& status) {
  const Entry entry(zip_fopen_index(archive, status.index, 0));
  if (!entry) fail("cannot unpack it: {}", zip_strerror(archive));
  Array bytes(DType::U8, {static_cast<int64_t>(status.size)});
  // The checksum is compared only when a read runs into the end.
  char extra = 0;
  if (zip_fread(entry.get(), bytes.data(), status.size) != bytes.size() ||
      zip_fread(entry.get(), &extra, 1) != 0) {
    fail("its data is damaged");
  }
  return bytes;
}

/// Takes the array's size from `room`.
NamedArray read_array(zip_t* archive, int64_t index, uint64_t& room) {
  zip_stat_t status;
  if (zip_stat_index(archive, index, ZIP_FL_ENC_RAW, &status) != 0) {
    fail("the file is damaged: {}", zip_strerror(archive));
  }
  if (status.size > room) fail("the file is damaged: its arrays are larger than it could hold");
  room -= status.size;
  std::string_view name = status.name;
  if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
  try {
    return {std::string(name), parse_npy(unpack(archive, status))};
  } catch (const Error&) {
    rethrow_with_context(fmt::format("array '{}'", name));
  }
}

void add_entry(zip_t* archive, const std::string& name, std::string_view contents) {
  // libzip would store these under another name: it cuts one short, or takes it for another encoding.
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    fail("cannot put '{}' in an .npz file: its name has a control character", printable(name));
  }
  if (name.size() > std::numeric_limits<uint16_t>::max()) {
    fail("cannot put an array in an .npz file: its name has {} bytes", name.size());
  }
  Source source = source_over(bytes_of(contents));
  // A model may list one output twice.
  const int64_t index = zip_file_add(archive, name.c_str(), source.get(), ZIP_FL_OVERWRITE);
  if (index >= 0) std::ignore = source.release();
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0) {
    fail("cannot put '{}' in an .npz file: {}", name, zip_strerror(archive));
  }
}

Array contents_of(zip_source_t* source) {
  zip_stat_t status;
  KILN_ASSERT(zip_source_stat(source, &status) == 0 && zip_source_open(source) == 0);
  Array bytes(DType::U8, {static_cast<int64_t>(status.size)});
  KILN_ASSERT(zip_source_read(source, bytes.data(), status.size) == bytes.size());
  return bytes;
}

}  // namespace

std::vector<NamedArray> parse_npz(std::span<const std::byte> file) {
  const Archive archive = file.empty() ? nullptr : open_archive(source_over(file), ZIP_RDONLY);
  if (!archive) fail("this is not an .npz file, or it is truncated");
  std::vector<NamedArray> arrays;
  const int64_t count = zip_get_num_entries(archive.get(), 0);
  uint64_t room = file.size() * kGreatestExpansion;
  for (int64_t i = 0; i < count; ++i) arrays.push_back(read_array(archive.get(), i, room));
  return arrays;
}

Array make_npz(const std::vector<NamedArray>& arrays) {
  if (arrays.empty()) fail("there are no arrays to write");
  const std::vector<std::string> files = map(arrays, [](const NamedArray& named) {
    return npy_header(named.array).append(text_of(bytes_of(named.array)));
  });
  const Source memory = source_over({});
  Archive archive = open_archive(memory, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  for (size_t i = 0; i < arrays.size(); ++i) {
    add_entry(archive.get(), arrays[i].name + std::string(kSuffix), files[i]);
  }
  if (zip_close(archive.get()) != 0) fail("cannot make the .npz file: {}", zip_strerror(archive.get()));
  std::ignore = archive.release();  // Closing freed it.
  return contents_of(memory.get());
}

}  // namespace kiln::cli
