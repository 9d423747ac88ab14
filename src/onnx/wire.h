#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::onnx {

/// The parts of a message. A field that holds one may occur several times, and protobuf then merges them.
using Parts = std::vector<std::string_view>;

/// Reads the fields of one protobuf message. A field of the wrong wire type, and bytes that end early, are
/// reported as a damaged file.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}
  explicit Fields(const Parts& parts) : later_(parts.rbegin(), parts.rend()) {}

  /// Moves to the next field, and returns whether there is one. A field that was not read is skipped.
  bool next();
  uint32_t number() const { return number_; }

  int64_t integer() const;
  double real() const;
  /// Of a string or a nested message.
  std::string_view bytes() const;
  /// Of a name, which protobuf requires to be UTF-8.
  std::string_view text() const;

  /// A repeated field comes packed or one element at a time, and possibly in several pieces.
  void append_integers(std::vector<int64_t>& values) const;
  void append_reals(std::vector<double>& values) const;
  /// The bytes of one such piece, for elements of a fixed size.
  std::string_view fixed_elements(size_t element_size) const;

 private:
  enum class WireType : uint8_t { Varint, Fixed64, Bytes, GroupStart, GroupEnd, Fixed32 };

  void take_field();
  void skip_group();
  void expect(WireType type) const;

  std::string_view rest_;
  /// The parts that are still to come, the last first.
  Parts later_;
  uint32_t number_ = 0;
  WireType type_ = WireType::Varint;
  /// The field's value as it is encoded, without tag or length.
  std::string_view payload_;
};

/// Every occurrence of a field that holds a message.
Parts parts_of(Fields fields, uint32_t number);
/// The last occurrence of a field that holds a name, which is the one that counts. Empty if there is none.
std::string_view name_in(Fields fields, uint32_t number);

/// A StringStringEntryProto.
std::pair<std::string_view, std::string_view> decode_entry(std::string_view message);

[[noreturn]] void fail_as_damaged();

}  // namespace kiln::onnx
