#include "onnx/wire.h"

#include <cstring>
#include <protozero/varint.hpp>

#include "support/error.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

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

std::string_view take_bytes(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) fail_as_damaged();
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

float read_float(const char* address) {
  float value = 0;
  std::memcpy(&value, address, sizeof value);
  return value;
}

}  // namespace

void fail_as_damaged() { fail("not an ONNX model, or one that is truncated or damaged"); }

Parts parts_of(Fields fields, uint32_t number) {
  Parts parts;
  while (fields.next()) {
    if (fields.number() == number) parts.push_back(fields.bytes());
  }
  return parts;
}

std::string_view name_in(Fields fields, uint32_t number) {
  std::string_view name;
  while (fields.next()) {
    if (fields.number() == number) name = fields.text();
  }
  return name;
}

std::pair<std::string_view, std::string_view> decode_entry(std::string_view message) {
  enum : uint8_t { kKey = 1, kValue = 2 };
  std::pair<std::string_view, std::string_view> entry;
  for (Fields field(message); field.next();) {
    if (field.number() == kKey) entry.first = field.bytes();
    if (field.number() == kValue) entry.second = field.bytes();
  }
  return entry;
}

bool Fields::next() {
  while (true) {
    for (; rest_.empty(); later_.pop_back()) {
      if (later_.empty()) return false;
      rest_ = later_.back();
    }
    take_field();
    if (type_ == WireType::GroupEnd) fail_as_damaged();
    if (type_ != WireType::GroupStart) return true;
    skip_group();
  }
}

void Fields::take_field() {
  constexpr int kTypeBits = 3;
  const int64_t tag = take_varint(rest_);
  if (!std::in_range<uint32_t>(tag) || tag >> kTypeBits == 0) fail_as_damaged();
  number_ = static_cast<uint32_t>(tag >> kTypeBits);
  type_ = static_cast<WireType>(tag % (1 << kTypeBits));
  const char* const start = rest_.data();
  switch (type_) {
    case WireType::Varint:
      take_varint(rest_);
      payload_ = {start, rest_.data()};
      break;
    case WireType::Fixed64: payload_ = take_bytes(rest_, sizeof(uint64_t)); break;
    case WireType::Fixed32: payload_ = take_bytes(rest_, sizeof(uint32_t)); break;
    case WireType::Bytes: {
      const int64_t length = take_varint(rest_);
      payload_ = take_bytes(rest_, length);
      break;
    }
    case WireType::GroupStart:
    case WireType::GroupEnd: break;
    default: fail_as_damaged();
  }
}

/// ONNX has no groups, so any is an unknown field.
void Fields::skip_group() {
  for (std::vector<uint32_t> open = {number_}; !open.empty();) {
    take_field();
    if (type_ == WireType::GroupStart) open.push_back(number_);
    if (type_ != WireType::GroupEnd) continue;
    if (number_ != open.back()) fail_as_damaged();
    open.pop_back();
  }
}

void Fields::expect(WireType type) const {
  if (type_ != type) fail_as_damaged();
}

int64_t Fields::integer() const {
  expect(WireType::Varint);
  std::string_view rest = payload_;
  return take_varint(rest);
}

double Fields::real() const {
  expect(WireType::Fixed32);
  return read_float(payload_.data());
}

std::string_view Fields::bytes() const {
  expect(WireType::Bytes);
  return payload_;
}

std::string_view Fields::text() const {
  if (!is_utf8(bytes())) fail("a name is not UTF-8, so the file is damaged or not an ONNX model");
  return payload_;
}

void Fields::append_integers(std::vector<int64_t>& values) const {
  std::string_view rest = type_ == WireType::Varint ? payload_ : bytes();
  while (!rest.empty()) values.push_back(take_varint(rest));
}

void Fields::append_reals(std::vector<double>& values) const {
  const std::string_view piece = fixed_elements(sizeof(float));
  for (size_t offset = 0; offset < piece.size(); offset += sizeof(float)) {
    values.push_back(read_float(&piece[offset]));
  }
}

std::string_view Fields::fixed_elements(size_t element_size) const {
  if (type_ == WireType::Varint || payload_.size() % element_size != 0) fail_as_damaged();
  return payload_;
}

}  // namespace kiln::onnx
