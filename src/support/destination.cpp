#include "support/destination.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

struct Naming {
  FileFormat format;
  std::string_view description;
  /// Each between spaces, and the usual one first.
  std::string_view extensions;
};

constexpr auto kNamings = std::to_array<Naming>({
    {FileFormat::Kiln, "a compiled model", " .kiln "},
    {FileFormat::Page, "an HTML page", " .html .htm "},
    {FileFormat::Timeline, "a timeline in JSON", " .json "},
    {FileFormat::Text, "text", " .txt .kir .ll .s .asm .c .cpp .h .cl .cu .ptx .py .md .log "},
    {FileFormat::Database, "an SQLite database", " .db .sqlite .sqlite3 "},
    {FileFormat::Other, "",
     " .onnx .onnx_data .ort .pb .pbtxt .pt .pth .pt2 .ckpt .pkl .safetensors .gguf .tflite .mlmodel .engine"
     " .npz .npy .h5 .hdf5 .mat .parquet .csv .tsv .xlsx .jsonl .xml .yaml .yml .toml .dot .svg .png .jpg "
     ".jpeg .pdf .wav"
     " .so .a .o .dll .dylib .exe .wasm .cubin .bc .zip .tar .gz .bz2 .xz .zst "},
});

}  // namespace

void check_is_not_source(const fs::path& destination, const std::vector<fs::path>& sources) {
  for (const fs::path& source : sources) {
    if (std::error_code no_such_file; !fs::equivalent(source, destination, no_such_file)) continue;
    fail<ArgumentError>("writing {} would overwrite the model or one of its inputs, {}", destination.string(),
                        source.string());
  }
}

void check_extension(const fs::path& destination, FileFormat format) {
  std::string word = fmt::format(" {} ", destination.extension().string());
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto* const named = std::ranges::find_if(
      kNamings, [&](const Naming& naming) { return naming.extensions.find(word) != std::string_view::npos; });
  if (named == kNamings.end() || named->format == format) return;

  const Naming& wanted = *std::ranges::find(kNamings, format, &Naming::format);
  const std::string_view usual = wanted.extensions.substr(1, wanted.extensions.find(' ', 1) - 1);
  fail<ArgumentError>(
      "{}: the file would hold {}, but {} stands for another format\n  hint: end its name in {}",
      destination.string(), wanted.description, destination.extension().string(), usual);
}

}  // namespace kiln
