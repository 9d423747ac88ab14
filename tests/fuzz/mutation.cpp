#include "tests/fuzz/mutation.h"

#include <array>
#include <cctype>
#include <limits>
#include <protozero/pbf_reader.hpp>
#include <span>
#include <vector>

#include "support/bytes.h"
#include "support/integer.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t capacity);

namespace kiln::test {
namespace {

template <typename Item>
Item pick(const std::vector<Item>& items, Generator& random) {
  return items[random() % items.size()];
}

int64_t edge_integer(Generator& random) {
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 20) - 4;
  const uint64_t power = uint64_t{1} << pick<int>({8, 16, 20, 30, 31, 32, 37, 40, 61, 62, 63, 63}, random);
  const auto near = static_cast<int64_t>(power + random() % 3 - 1);
  return wrapping_mul(near, pick<int>({1, 1, -1}, random));
}

float edge_real(Generator& random) {
  using Limits = std::numeric_limits<float>;
  return pick<float>(
      {0, -1, 0.3F, 1e-40F, 3e9F, 1e19F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}, random);
}

std::string spelling_of(auto number) { return std::string(text_of(std::as_bytes(std::span(&number, 1)))); }

/// libFuzzer's own mutations, which use the dictionary and what the parser has compared its input with.
std::string mutate_bytes(std::string input) {
  const size_t size = input.size();
  input.resize(size + 64);
  input.resize(LLVMFuzzerMutate(input.data(), size, input.size()));
  return input;
}

/// The longest runs of characters that pass the test.
std::vector<std::string_view> runs(std::string_view text, int (*belongs)(int)) {
  std::vector<std::string_view> found;
  for (size_t start = 0, end = 0; end <= text.size(); ++end) {
    if (end < text.size() && belongs(static_cast<unsigned char>(text[end])) != 0) continue;
    if (end > start) found.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return found;
}

/// `part` is a view of some of `whole`.
std::string replaced(std::string_view whole, std::string_view part, std::string_view replacement) {
  return std::string(whole).replace(part.data() - whole.data(), part.size(), replacement);
}

std::string varint(uint64_t value) {
  std::string bytes;
  protozero::write_varint(std::back_inserter(bytes), value);
  return bytes;
}

using WireType = protozero::pbf_wire_type;

struct Field {
  /// With its key and its length.
  std::string_view whole;
  uint32_t key = 0;
  std::string_view payload;
};

/// None if the bytes are not a message.
std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      Field& field = fields.emplace_back(Field{.key = reader.tag_and_type()});
      if (reader.wire_type() == WireType::length_delimited) {
        const protozero::data_view view = reader.get_view();
        field.payload = {view.data(), view.size()};
      } else {
        reader.skip();
      }
      field.whole = {start, reader.data().data()};
    }
  } catch (const protozero::exception&) {
    fields.clear();
  }
  return fields;
}

/// Text may happen to read as a message, and that does no harm.
std::string mutate_payload(std::string_view payload, const std::vector<Field>& siblings, Generator& random) {
  if (!fields_of(payload).empty()) return mutate_protobuf(std::string(payload), random);
  if (random() % 4 == 0) return std::string(pick(siblings, random).payload);
  if (payload.empty() || payload.size() % 4 != 0) return mutate_bytes(std::string(payload));
  const bool holds_integers = payload.size() % 8 == 0 && random() % 3 != 0;
  const std::string element =
      holds_integers ? spelling_of(edge_integer(random)) : spelling_of(edge_real(random));
  const size_t position = random() % (payload.size() / element.size()) * element.size();
  return std::string(payload).replace(position, element.size(), element);
}

std::string mutate_field(const Field& field, const std::vector<Field>& siblings, Generator& random) {
  switch (random() % 24) {
    case 0: return "";
    case 1: return std::string(field.whole).append(field.whole);
    case 2: return mutate_bytes(std::string(field.whole));
    default: break;
  }
  switch (static_cast<WireType>(field.key % 8)) {
    case WireType::varint: return varint(field.key) + varint(edge_integer(random));
    case WireType::fixed32: return varint(field.key) + spelling_of(edge_real(random));
    case WireType::fixed64: return varint(field.key) + spelling_of(double{edge_real(random)});
    default: {
      const std::string payload = mutate_payload(field.payload, siblings, random);
      return varint(field.key) + varint(payload.size()) + payload;
    }
  }
}

}  // namespace

std::string mutate_binary(std::string input, Generator& random) {
  if (input.size() < 8 || random() % 2 == 0) return mutate_bytes(std::move(input));
  const auto width = pick<size_t>({1, 4, 8}, random);
  return input.replace(random() % (input.size() - 7), width, spelling_of(edge_integer(random)), 0, width);
}

std::string mutate_text(std::string input, Generator& random) {
  enum : uint8_t { kNumber, kWord, kLine, kBytes };
  const auto unit = random() % (kBytes + 1);
  constexpr std::array<int (*)(int), kBytes> kBelongs = {std::isdigit, std::isalnum, std::isprint};
  const auto parts = unit == kBytes ? std::vector<std::string_view>() : runs(input, kBelongs[unit]);
  if (parts.empty()) return mutate_bytes(std::move(input));

  const std::string_view part = pick(parts, random);
  if (unit == kNumber) return replaced(input, part, std::to_string(edge_integer(random)));
  const std::string_view other = pick(parts, random);
  if (unit == kWord) return replaced(input, part, other);
  return replaced(input, part, random() % 3 == 0 ? "" : fmt::format("{}\n{}", part, other));
}

std::string mutate_protobuf(std::string input, Generator& random) {
  const std::vector<Field> fields = fields_of(input);
  if (fields.empty()) return mutate_bytes(std::move(input));
  // A long field holds more to change, but the short ones, which are numbers, matter most.
  const char* const byte = &input[random() % input.size()];
  const auto holds_byte = [&](const Field& one) { return byte < one.whole.data() + one.whole.size(); };
  const Field field = random() % 3 == 0 ? pick(fields, random) : *std::ranges::find_if(fields, holds_byte);
  return replaced(input, field.whole, mutate_field(field, fields, random));
}

}  // namespace kiln::test
