#include "runtime/encoding.h"

#include <bit>
#include <cstring>
#include <ranges>
#include <tuple>
#include <utility>

#include "support/containers.h"
#include "support/error.h"

namespace kiln::runtime {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

template <typename T, typename Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

/// A list whose length is part of its type is stored without one.
template <typename T>
concept FixedList = requires { std::tuple_size<T>::value; };

/// A field that format 1 lacks.
template <typename T>
struct SinceFormat2 {
  T& field;
};

/// A record's fields: those of format 1 in `first`, and then those that format 2 added.
template <typename... Fields>
auto plus_format_2(const auto& first, Fields&... later) {
  return std::tuple_cat(first, std::tuple(SinceFormat2<Fields>{later}...));
}

// The format: what each record stores, in order. Writing and reading both follow it.
auto fields(Is<Size> auto& r) { return std::tie(r.kind, r.value, r.left, r.right); }
auto fields(Is<Dim> auto& r) { return std::tie(r.name, r.min, r.max); }
auto fields(Is<Port> auto& r) { return plus_format_2(std::tie(r.name, r.dtype, r.shape), r.rank); }
auto fields(Is<State> auto& r) {
  return std::tie(r.input, r.output, r.first_shape, r.axis, r.grows, r.first_value);
}
auto fields(Is<Slot> auto& r) { return std::tie(r.kind, r.port, r.offset, r.bytes); }
auto fields(Is<Image> auto& r) { return std::tie(r.dtype, r.width, r.height, r.is_constant, r.offset); }
auto fields(Is<CodeRange> auto& r) { return std::tie(r.offset, r.size); }
auto fields(Is<Kernel> auto& r) {
  return plus_format_2(std::tie(r.symbol, r.rules, r.group, r.shared_bytes, r.cubin, r.source), r.factor_type,
                       r.later_cubins);
}
auto fields(Is<Detail> auto& r) { return std::tie(r.number, r.text); }
auto fields(Is<Check> auto& r) { return plus_format_2(std::tie(r.condition, r.message), r.details); }
auto fields(Is<Branch> auto& r) { return std::tie(r.condition, r.length); }
auto fields(Is<Loop> auto& r) { return std::tie(r.condition, r.counter, r.length); }
auto fields(Is<ReadSize> auto& r) { return std::tie(r.slot, r.dim); }
auto fields(Is<Allocate> auto& r) { return std::tie(r.slot, r.bytes); }
auto fields(Is<Draw> auto& r) { return std::tie(r.dim); }
auto fields(Is<Update> auto& r) { return std::tie(r.state, r.shape, r.first_row, r.end_row); }
auto fields(Is<Operand> auto& r) { return std::tie(r.dtype, r.shape); }
auto fields(Is<Launch> auto& r) {
  return plus_format_2(std::tie(r.kernel, r.buffers, r.dims, r.scratch_bytes, r.worker_scratch_bytes, r.grid,
                                r.nodes, r.flops, r.bytes_moved),
                       r.reads, r.writes);
}
auto fields(Is<Program> auto& r) {
  return plus_format_2(std::tie(r.target, r.features, r.dims, r.sizes, r.inputs, r.outputs, r.slots, r.images,
                                r.kernels, r.instructions, r.arena_bytes),
                       r.defaults, r.states);
}

template <typename T>
void write(std::vector<std::byte>& out, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    append(out, std::as_bytes(std::span(&value, 1)));
  } else if constexpr (requires { value.field; }) {
    write(out, value.field);
  } else if constexpr (std::same_as<T, std::optional<SizeId>>) {
    write(out, value.has_value());
    if (value) write(out, *value);
  } else if constexpr (FixedList<T>) {
    for (const auto& item : value) write(out, item);
  } else if constexpr (std::ranges::range<T>) {
    KILN_ASSERT(std::in_range<uint32_t>(value.size()));
    write(out, static_cast<uint32_t>(value.size()));
    for (const auto& item : value) write(out, item);
  } else if constexpr (std::same_as<T, Instruction>) {
    write(out, static_cast<uint8_t>(value.index()));
    std::visit([&](const auto& instruction) { write(out, instruction); }, value);
  } else {
    std::apply([&](const auto&... field) { (write(out, field), ...); }, fields(value));
  }
}

template <size_t Candidate = 0>
Instruction blank_instruction(size_t index) {
  if constexpr (Candidate == std::variant_size_v<Instruction>) {
    fail("the program is malformed: it has an instruction of the unknown kind {}", index);
  } else {
    if (index == Candidate) return Instruction(std::in_place_index<Candidate>);
    return blank_instruction<Candidate + 1>(index);
  }
}

struct Reader {
  std::span<const std::byte> bytes;
  uint64_t format;
};

/// Takes what it reads off the front of `in`.
template <typename T>
void read(Reader& in, T& value) {
  if constexpr (std::same_as<T, bool>) {
    uint8_t byte = 0;
    read(in, byte);
    if (byte > 1) fail("the program is malformed: it has the truth value {}", byte);
    value = byte != 0;
  } else if constexpr (std::is_scalar_v<T>) {
    if (in.bytes.size() < sizeof(T)) fail("the program is malformed: it ends too soon");
    std::memcpy(&value, in.bytes.data(), sizeof(T));
    in.bytes = in.bytes.subspan(sizeof(T));
  } else if constexpr (requires { value.field; }) {
    if (in.format >= 2) read(in, value.field);
  } else if constexpr (std::same_as<T, std::optional<SizeId>>) {
    bool is_present = false;
    read(in, is_present);
    if (is_present) read(in, value.emplace());
  } else if constexpr (FixedList<T>) {
    for (auto& item : value) read(in, item);
  } else if constexpr (std::ranges::range<T>) {
    uint32_t count = 0;
    read(in, count);
    // The list grows as its items arrive, so a false count claims no memory.
    for (uint32_t i = 0; i < count; ++i) {
      value.resize(value.size() + 1);
      read(in, value.back());
    }
  } else if constexpr (std::same_as<T, Instruction>) {
    uint8_t index = 0;
    read(in, index);
    value = blank_instruction(index);
    std::visit([&](auto& instruction) { read(in, instruction); }, value);
  } else {
    std::apply([&](auto&&... field) { (read(in, field), ...); }, fields(value));
  }
}

}  // namespace

std::vector<std::byte> encode(const Program& program) {
  std::vector<std::byte> bytes;
  write(bytes, program);
  return bytes;
}

Program decode(std::span<const std::byte> bytes, uint64_t format) {
  Reader in{bytes, format};
  Program program;
  read(in, program);
  if (!in.bytes.empty()) fail("the program is malformed: {} bytes follow its end", in.bytes.size());
  return program;
}

}  // namespace kiln::runtime
