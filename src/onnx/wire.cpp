#include "onnx/wire.h"

#include <cstring>

#include "support/error.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

using WireType = protozero::pbf_wire_type;

// Takes one varint off the front of `bytes`.
int64_t take_varint(std::string_view& bytes) {
  const char* position = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&position, bytes.data() + bytes.size());
    bytes.remove_prefix(static_cast<size_t>(position - bytes.data()));
    return static_cast<int64_t>(value);
  } catch (const protozero::exception&) {
    fail_as_damaged();
  }
}

float read_float(const char* address) {
  float value = 0;
  std::memcpy(&value, address, sizeof value);
  return value;
}

}  // namespace

void fail_as_damaged() { fail("not an ONNX model, or one that is truncated or damaged"); }

bool Fields::next() {
  try {
    if (!reader_.next()) return false;
    number_ = reader_.tag();
    type_ = reader_.wire_type();
    if (type_ == WireType::length_delimited) {
      const protozero::data_view view = reader_.get_view();
      payload_ = {view.data(), view.size()};
    } else {
      const char* start = reader_.data().data();
      reader_.skip();
      payload_ = {start, reader_.data().data()};
    }
    return true;
  } catch (const protozero::exception&) {
    fail_as_damaged();
  }
}

void Fields::expect(WireType type) const {
  if (type_ != type) fail_as_damaged();
}

int64_t Fields::integer() const {
  expect(WireType::varint);
  std::string_view rest = payload_;
  return take_varint(rest);
}

double Fields::real() const {
  expect(WireType::fixed32);
  return read_float(payload_.data());
}

std::string_view Fields::bytes() const {
  expect(WireType::length_delimited);
  return payload_;
}

std::string_view Fields::text() const {
  if (!is_utf8(bytes())) fail("a name is not UTF-8, so the file is damaged or not an ONNX model");
  return payload_;
}

void Fields::append_integers(std::vector<int64_t>& values) const {
  std::string_view rest = type_ == WireType::varint ? payload_ : bytes();
  while (!rest.empty()) values.push_back(take_varint(rest));
}

void Fields::append_reals(std::vector<double>& values) const {
  const std::string_view piece = fixed_elements(sizeof(float));
  for (size_t offset = 0; offset < piece.size(); offset += sizeof(float)) {
    values.push_back(read_float(&piece[offset]));
  }
}

std::string_view Fields::fixed_elements(size_t element_size) const {
  if (type_ == WireType::varint || payload_.size() % element_size != 0) fail_as_damaged();
  return payload_;
}

}  // namespace kiln::onnx
