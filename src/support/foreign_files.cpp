#include "support/foreign_files.h"

#include "support/bytes.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace kiln {
namespace {

constexpr std::string_view kZipMagic = "PK\3\4";

/// How much of each end of an archive is searched for the name of an entry.
constexpr size_t kSearchedBytes = 1 << 20;

std::string_view head_of(std::string_view file) { return file.substr(0, kSearchedBytes); }

std::string_view tail_of(std::string_view file) {
  return file.substr(file.size() - std::min(file.size(), kSearchedBytes));
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool has_at(std::string_view file, size_t offset, std::string_view magic) {
  return file.size() >= offset && file.substr(offset).starts_with(magic);
}

/// `torch.save` puts this entry first. TorchScript puts it late, and so late in the directory at the end.
bool is_torch_archive(std::string_view file) {
  return file.starts_with(kZipMagic) && (has(head_of(file), "data.pkl") || has(tail_of(file), "data.pkl"));
}

/// `torch.export.save` writes a zip file too, with this entry among the last.
bool is_pt2_archive(std::string_view file) {
  return file.starts_with(kZipMagic) && has(tail_of(file), "/archive_format");
}

/// Before version 1.6, `torch.save` began with a pickle of this number.
bool is_torch_pickle(std::string_view file) {
  return file.starts_with('\x80') && has(file.substr(0, 32), "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19");
}

}  // namespace

void reject_lfs_pointer(std::span<const std::byte> file) {
  if (!text_of(file).starts_with("version https://git-lfs.github.com/spec/")) return;
  fail(
      "this is a Git LFS pointer, and not the file that it stands for\n"
      "  hint: run 'git lfs pull' in its repository, or download the file itself");
}

bool is_exported_program(const std::filesystem::path& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return false;
  const Array mapped = map_file(path);
  const std::string_view text = text_of(bytes_of(mapped));
  // One that has been cut short has lost the entry that would tell.
  return is_pt2_archive(text) || (path.extension() == ".pt2" && text.starts_with(kZipMagic));
}

void reject_foreign_file(std::span<const std::byte> file) {
  reject_lfs_pointer(file);
  const std::string_view text = text_of(file);
  if (has_at(text, 4, "ORTM")) {
    fail(
        "this is a model in ONNX Runtime's own .ort format, which Kiln does not read\n"
        "  hint: compile the .onnx file that it was converted from");
  }
  if (is_pt2_archive(text)) {
    fail(
        "this is a program that PyTorch has exported, which only Kiln's Python package reads, by its path\n"
        "  hint: use kiln.compile(path), or 'python -m kiln' in place of 'kiln'");
  }
  if (is_torch_archive(text) || is_torch_pickle(text)) {
    fail(
        "this is a PyTorch checkpoint, which Kiln does not read\n"
        "  hint: load it in PyTorch, export the model with torch.export.export, and compile that");
  }
}

}  // namespace kiln
