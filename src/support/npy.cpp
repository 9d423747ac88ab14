#include "support/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <functional>
#include <set>
#include <utility>

#include "support/bytes.h"
#include "support/dtype.h"
#include "support/integer.h"

namespace kiln {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  DType dtype = DType::F32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// Reads a Python dictionary such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::set<std::string_view> keys;
    expect("{");
    parse_items("}", [&] {
      const std::string_view key = parse_string();
      if (!keys.insert(key).second) reject();
      expect(":");
      parse_value(key);
    });
    if (keys.size() != 3) reject();
    return header_;
  }

 private:
  [[noreturn]] static void reject() { fail("its .npy header is malformed"); }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject();
  }

  /// Items with commas between them, and perhaps after the last.
  void parse_items(std::string_view closer, const std::function<void()>& parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view parse_string() {
    const char quote = accept("'") ? '\'' : '"';
    if (quote == '"') expect("\"");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) reject();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  void parse_extent() {
    skip_spaces();
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), header_.shape.emplace_back());
    if (error != std::errc() || header_.shape.back() < 0) reject();
    rest_ = {end, rest_.end()};
  }

  void parse_type() {
    if (accept("[")) fail("it holds records, and a tensor holds numbers or booleans");
    const std::string_view description = parse_string();
    std::string_view code = description;
    header_.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code == "V1" || code == "f1") {
      fail(
          "it does not say which type of one byte it holds\n  hint: save it as an ONNX tensor, in a .pb "
          "file");
    }
    const auto dtype = find_dtype(&TypeTraits::npy_code, code);
    if (!dtype) fail("its element type '{}' is not one that Kiln has", description);
    header_.dtype = *dtype;
  }

  void parse_value(std::string_view key) {
    if (key == "descr") {
      parse_type();
    } else if (key == "fortran_order") {
      header_.fortran_order = accept("True");
      if (!header_.fortran_order) expect("False");
    } else if (key == "shape") {
      expect("(");
      parse_items(")", [&] { parse_extent(); });
    } else {
      reject();
    }
  }

  std::string_view rest_;
  Header header_;
};

/// A copy of the elements, little-endian and in row-major order.
Array rearrange(const Header& header, const std::byte* source) {
  Array array(header.dtype, header.shape);
  const int64_t width = size_of(header.dtype);
  for (int64_t position = 0; position < array.size(); ++position) {
    int64_t destination = position;
    if (header.fortran_order) {
      // The source's fastest axis is the destination's slowest.
      destination = 0;
      int64_t rest = position;
      for (const int64_t extent : header.shape) {
        destination = destination * extent + rest % extent;
        rest /= extent;
      }
    }
    std::byte* const element = array.data() + destination * width;
    std::memcpy(element, source + position * width, width);
    if (header.big_endian) std::reverse(element, element + width);
  }
  return array;
}

}  // namespace

bool starts_like_npy(std::span<const std::byte> file) { return text_of(file).starts_with(kMagic); }

Array parse_npy(const Array& file) {
  std::string_view rest = text_of(bytes_of(file));
  if (!rest.starts_with(kMagic)) fail("this is not an .npy file");
  const auto take = [&](size_t size) {
    if (size > rest.size()) fail("the file is truncated");
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  };

  take(kMagic.size());
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) fail("it is in .npy format {}, and Kiln reads formats 1 to 3", version);
  uint32_t header_size = 0;
  const std::string_view size_field = take(version == 1 ? 2 : 4);
  std::memcpy(&header_size, size_field.data(), size_field.size());
  const Header header = HeaderParser(take(header_size)).parse();

  const auto data = bytes_of(take(checked_mul(checked_product(header.shape), size_of(header.dtype))));
  if (header.big_endian || header.fortran_order) return rearrange(header, data.data());
  return Array::view(header.dtype, header.shape, data.data(), std::make_shared<Array>(file));
}

std::string npy_header(const Array& array) {
  std::string dictionary = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                       traits(array.dtype()).npy_code, fmt::join(array.shape(), ", "),
                                       array.shape().size() == 1 ? "," : "");
  // The magic, the version and the length come first, and the data starts on a multiple of 64.
  constexpr int64_t kPrefixSize = kMagic.size() + 4;
  const int64_t size = round_up(kPrefixSize + std::ssize(dictionary) + 1, 64) - kPrefixSize;
  KILN_ASSERT(std::in_range<uint16_t>(size));
  dictionary.resize(size - 1, ' ');
  const std::string version_and_size = {1, 0, static_cast<char>(size % 256), static_cast<char>(size / 256)};
  return std::string(kMagic) + version_and_size + dictionary + '\n';
}

}  // namespace kiln
