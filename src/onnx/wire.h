#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <protozero/pbf_reader.hpp>

namespace kiln::onnx {

/// Reads the fields of one protobuf message. A field of the wrong wire type, and bytes that end early, are
/// reported as a damaged file.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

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
  void expect(protozero::pbf_wire_type type) const;

  protozero::pbf_reader reader_;
  uint32_t number_ = 0;
  protozero::pbf_wire_type type_ = protozero::pbf_wire_type::unknown;
  /// The field's value as it is encoded, without tag or length.
  std::string_view payload_;
};

[[noreturn]] void fail_as_damaged();

}  // namespace kiln::onnx
