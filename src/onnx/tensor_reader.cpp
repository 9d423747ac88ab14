#include "onnx/tensor_reader.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <typeinfo>

#include "onnx/external_files.h"
#include "onnx/sparse.h"
#include "onnx/wire.h"
#include "support/bytes.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/error_kinds.h"
#include "support/foreign_files.h"
#include "support/integer.h"
#include "support/os/input_file.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX's data is used in place");

/// A process may have only some 65,000 mappings, so smaller tensors are copied.
constexpr size_t kWorthMapping = size_t{1} << 20;
/// Enough of a file's start to tell what it is.
constexpr size_t kTellingBytes = 64;

using Entries = std::map<std::string_view, std::string_view>;

void add_entry(Entries& entries, std::string_view message) {
  const auto [key, value] = decode_entry(message);
  entries[key] = value;
}

size_t parse_size(const Entries& entries, std::string_view key, size_t otherwise) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return otherwise;
  const std::string_view text = entry->second;
  size_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the {} '{}' of its external data is not a number of bytes", key, text);
  }
  return size;
}

/// ONNX packs the elements of fewer than 8 bits, from the low bits of each byte up.
size_t byte_size(DType dtype, const std::vector<int64_t>& shape) {
  const size_t unpacked = Array::view(dtype, shape, nullptr).byte_size();
  const int bits = traits(dtype).bits;
  return bits < 8 ? ceil_div(checked_mul(static_cast<int64_t>(unpacked), bits), 8) : unpacked;
}

void check_byte_size(DType dtype, const std::vector<int64_t>& shape, size_t actual) {
  if (const size_t expected = byte_size(dtype, shape); actual != expected) {
    fail("{} [{}] takes {} bytes, but the data has {}", to_string(dtype), fmt::join(shape, ", "), expected,
         actual);
  }
}

Array unpack(DType dtype, const std::vector<int64_t>& shape, std::span<const uint8_t> packed) {
  Array array(dtype, shape);
  const int bits = traits(dtype).bits;
  size_t position = 0;
  for (uint8_t& element : array.values<uint8_t>()) {
    const size_t first = position / 8;
    const unsigned window = packed[first] | (packed[std::min(first + 1, packed.size() - 1)] << 8);
    element = (window >> (position % 8)) % (1U << bits);
    position += bits;
  }
  return array;
}

// `owner` holds `data`. Booleans are copied, since ONNX may write true as any byte but 0.
Array from_bytes(DType dtype, const std::vector<int64_t>& shape, const void* data, const Array& owner) {
  const std::span bytes(static_cast<const uint8_t*>(data), byte_size(dtype, shape));
  if (traits(dtype).bits < 8) return unpack(dtype, shape, bytes);
  if (dtype != DType::Bool) return Array::view(dtype, shape, data, std::make_shared<Array>(owner));
  Array copy(dtype, shape);
  std::ranges::transform(bytes, copy.values<bool>().begin(), [](uint8_t byte) { return byte != 0; });
  return copy;
}

Array from_pieces(DType dtype, const std::vector<int64_t>& shape, const std::vector<std::string_view>& pieces,
                  const Array& owner) {
  size_t total = 0;
  for (const std::string_view piece : pieces) total += piece.size();
  check_byte_size(dtype, shape, total);
  if (pieces.size() == 1) return from_bytes(dtype, shape, pieces.front().data(), owner);

  const Array joined(dtype, shape);
  char* next = reinterpret_cast<char*>(joined.data());
  for (const std::string_view piece : pieces) next = std::ranges::copy(piece, next).out;
  return from_bytes(dtype, shape, joined.data(), joined);
}

// Each varint holds the bits of one element, even of a float16. For types of 4 or 2 bits it holds a packed
// byte.
Array from_integers(DType dtype, const std::vector<int64_t>& shape, const std::vector<int64_t>& integers) {
  const size_t size = size_of(dtype);
  const bool is_packed = traits(dtype).bits <= 4;
  check_byte_size(size == 1 && !is_packed ? DType::U8 : dtype, shape, integers.size() * size);
  Array array(dtype, shape);
  for (size_t i = 0; i < integers.size(); ++i) {
    const int64_t bits = dtype == DType::Bool && integers[i] != 0 ? 1 : integers[i];
    std::memcpy(array.data() + i * size, &bits, size);
  }
  return is_packed ? from_bytes(dtype, shape, array.data(), array) : array;
}

/// Refuses a Git LFS pointer in the place of external data. It is long enough to pass for a small tensor.
void check_is_data(const fs::path& name, const Array& start) {
  try {
    reject_lfs_pointer(bytes_of(start));
  } catch (const Error&) {
    rethrow_with_context(name.string());
  }
}

void check_holds(const fs::path& name, size_t file_size, size_t offset, size_t length) {
  if (offset <= file_size && length <= file_size - offset) return;
  fail("it needs {} bytes at offset {} of '{}', which has only {}", length, offset, name.string(), file_size);
}

}  // namespace

DType element_type(int64_t code) {
  enum : uint8_t { kComplex64 = 14, kComplex128 = 15 };
  if (code == 0) fail("the element type is undefined");
  if (const auto dtype = find_dtype(&TypeTraits::onnx_code, code)) return *dtype;
  const std::string name = code == kStringType   ? "string"
                           : code == kComplex64  ? "complex64"
                           : code == kComplex128 ? "complex128"
                                                 : std::to_string(code);
  fail<UnsupportedError>("the element type {} is not supported", name);
}

std::vector<EncodedTensor> dense_parts(const EncodedTensor& tensor) {
  enum : uint8_t { kValues = 1, kIndices = 2 };
  if (!tensor.is_sparse) return {tensor};
  return {{parts_of(Fields(tensor.parts), kValues)}, {parts_of(Fields(tensor.parts), kIndices)}};
}

std::string_view tensor_name(const EncodedTensor& tensor) {
  enum : uint8_t { kName = 8 };
  return name_in(Fields(dense_parts(tensor)[0].parts), kName);
}

int64_t type_code(const EncodedTensor& tensor) {
  enum : uint8_t { kType = 2 };
  int64_t code = 0;
  for (Fields field(dense_parts(tensor)[0].parts); field.next();) {
    if (field.number() == kType) code = field.integer();
  }
  return code;
}

std::optional<fs::path> external_name(const EncodedTensor& tensor) {
  enum : uint8_t { kExternal = 13, kLocation = 14 };
  Entries entries;
  bool is_external = false;
  for (Fields field(tensor.parts); field.next();) {
    if (field.number() == kExternal) add_entry(entries, field.bytes());
    if (field.number() == kLocation) is_external = field.integer() != 0;
  }
  if (!is_external || !entries.contains("location")) return std::nullopt;
  return fs::path(entries.at("location")).lexically_normal();
}

struct TensorReader::Contents {
  int64_t type = 0;
  std::vector<int64_t> shape;
  std::optional<std::string_view> raw;
  /// From float_data or double_data.
  std::vector<std::string_view> pieces;
  /// From the other typed fields.
  std::vector<int64_t> integers;
  bool is_external = false;
  Entries external;
};

TensorReader::Contents TensorReader::decode(const EncodedTensor& tensor) {
  enum : uint8_t {
    kDims = 1,
    kType = 2,
    kSegment = 3,
    kFloats = 4,
    kInt32s = 5,
    kInt64s = 7,
    kRaw = 9,
    kDoubles = 10,
    kUint64s = 11,
    kExternal = 13,
    kLocation = 14
  };
  Contents contents;
  for (Fields field(tensor.parts); field.next();) {
    switch (field.number()) {
      case kDims: field.append_integers(contents.shape); break;
      case kType: contents.type = field.integer(); break;
      case kSegment: fail<UnsupportedError>("tensors in segments are not supported");
      case kRaw: contents.raw = field.bytes(); break;
      case kFloats: contents.pieces.push_back(field.fixed_elements(sizeof(float))); break;
      case kDoubles: contents.pieces.push_back(field.fixed_elements(sizeof(double))); break;
      case kInt32s:
      case kInt64s:
      case kUint64s: field.append_integers(contents.integers); break;
      case kExternal: add_entry(contents.external, field.bytes()); break;
      case kLocation: contents.is_external = field.integer() != 0; break;
      default: break;
    }
  }
  return contents;
}

Array TensorReader::read(const EncodedTensor& tensor) {
  try {
    if (tensor.is_sparse) return read_sparse(tensor);
    const Contents contents = decode(tensor);
    const DType dtype = element_type(contents.type);
    if (contents.is_external) return read_external(contents, dtype);
    if (contents.raw) return from_pieces(dtype, contents.shape, {*contents.raw}, model_bytes_);
    if (!contents.integers.empty()) return from_integers(dtype, contents.shape, contents.integers);
    return from_pieces(dtype, contents.shape, contents.pieces, model_bytes_);
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;
    throw MalformedModelError(error.what());
  }
}

Array TensorReader::read_sparse(const EncodedTensor& tensor) {
  enum : uint8_t { kDims = 3 };
  std::vector<int64_t> shape;
  for (Fields field(tensor.parts); field.next();) {
    if (field.number() == kDims) field.append_integers(shape);
  }
  const std::vector<EncodedTensor> parts = dense_parts(tensor);
  const Array values = read(parts[0]);
  return densify(shape, values, values.size() == 0 ? Array(DType::I64, {0}) : read(parts[1]));
}

Array TensorReader::read_external(const Contents& contents, DType dtype) {
  const auto location = contents.external.find("location");
  if (location == contents.external.end()) fail("its external data has no location");
  if (!model_path_) {
    fail("its data is in the file '{}', so the model must be given by its path", location->second);
  }
  const size_t offset = parse_size(contents.external, "offset", 0);
  const size_t length = parse_size(contents.external, "length", byte_size(dtype, contents.shape));
  check_byte_size(dtype, contents.shape, length);
  const Array bytes = external_bytes(fs::path(location->second).lexically_normal(), offset, length);
  return from_bytes(dtype, contents.shape, bytes.data(), bytes);
}

Array TensorReader::external_bytes(const fs::path& name, size_t offset, size_t length) {
  if (held_ != nullptr) {
    if (!held_->contains(name)) fail("the snapshot lacks its external data '{}'", name.string());
    const Array& file = held_->at(name);
    check_is_data(name, file);
    check_holds(name, file.byte_size(), offset, length);
    return byte_slice(file, offset, length);
  }
  const bool is_new = !external_files_.contains(name);
  if (is_new) external_files_.emplace(name, find_external_file(*model_path_, name));
  const InputFile file(external_files_.at(name));
  if (is_new) check_is_data(name, file.read(0, std::min(file.size(), kTellingBytes)));
  check_holds(name, file.size(), offset, length);
  // A mapping for each tensor, and not one for the file, is given back as soon as that tensor is packed.
  return length >= kWorthMapping ? file.map(offset, length) : file.read(offset, length);
}

}  // namespace kiln::onnx
