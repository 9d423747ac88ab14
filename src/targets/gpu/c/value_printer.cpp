#include "targets/gpu/c/value_printer.h"

#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/integer.h"

namespace kiln::gpu {
namespace {

/// Whether the operation means the same on a vector of floats as on each lane.
bool works_on_vectors(const Expr& expr) {
  const auto is_real = [](const Expr& value) { return is_float(value.dtype()); };
  return is_real(expr) && has(expr->op, OpFlag::Lanewise) && expr->op != Op::Bitcast &&
         std::ranges::all_of(expr->operands, is_real);
}

/// A guard may keep a lane from a position that does not exist. C must still be given one that does.
int some_lane(int64_t position, int lanes) { return static_cast<int>(floor_mod(position, lanes)); }

}  // namespace

void append_braced(Lines& lines, const std::string& head, const Lines& body) {
  if (head == "else") {
    lines.back() += " else {";
  } else {
    lines.push_back(head + " {");
  }
  for (const std::string& line : body) lines.push_back("  " + line);
  lines.emplace_back("}");
}

ValuePrinter::ValuePrinter(const Stmt& stmt, Symbols& symbols, Dialect& dialect, Lines& lines)
    : symbols_(symbols), dialect_(dialect), lines_(lines) {
  for_each_own_expr(stmt, [&](const Expr& expr) {
    walk(expr, [&](const Expr& node) {
      for (const Expr& operand : node->operands) ++uses_[operand];
    });
  });
}

Text ValuePrinter::whole(const Expr& expr) { return print(expr, expr->type.lanes == 1 ? 0 : kWhole); }
Text ValuePrinter::lane(const Expr& expr, int lane) { return print(expr, expr->type.lanes == 1 ? 0 : lane); }
Text ValuePrinter::named(const Expr& expr) {
  return expr->operands.empty() ? whole(expr) : name(expr->type, whole(expr));
}

Text ValuePrinter::name(Type type, const Text& value) {
  const bool is_a_name =
      std::ranges::all_of(value.text, [](char c) { return std::isalnum(c) != 0 || c == '_'; });
  if (is_a_name) return value;
  const auto [entry, is_new] = names_.try_emplace(dialect_.type(type) + " " + value.text);
  if (is_new) {
    entry->second = {symbols_.fresh("x")};
    lines_.push_back(fmt::format("const {} {} = {};", dialect_.type(type), entry->second.text, value.text));
  }
  return entry->second;
}

Text ValuePrinter::print(const Expr& expr, int lane) {
  constexpr int kShort = 6;
  if (const auto found = printed_[expr].find(lane); found != printed_[expr].end()) return found->second;
  Text text = lane == kWhole ? print_whole(expr) : print_lane(expr, lane);
  if (uses_[expr] > 1 && expr->size > kShort) {
    text = name(lane == kWhole ? expr->type : Type{expr.dtype()}, text);
  }
  return printed_[expr][lane] = text;
}

Lines ValuePrinter::in_branch(bool is_of_one_lane, FunctionRef<void()> print) {
  auto outer = std::tuple(std::exchange(lines_, {}), printed_, names_, is_of_one_lane_);
  is_of_one_lane_ |= is_of_one_lane;
  print();
  Lines inner = std::move(lines_);
  std::tie(lines_, printed_, names_, is_of_one_lane_) = std::move(outer);
  return inner;
}

Text ValuePrinter::choice(const Expr& expr, int lane) {
  const Expr& condition = expr->operands[0];
  const Text test = this->lane(condition, lane);
  if (condition->type.lanes > 1) {
    // A texel can be read anywhere, so once for all lanes.
    for (const Expr& load : loads_of(expr)) {
      if (is_texture(load->buffer()) && is_texel(load) && loads_of(load).size() == 1) texel(load, 0);
    }
  }
  std::vector<Text> parts = {test};
  const auto sides = map(std::span(expr->operands).subspan(1), [&](const Expr& side) {
    return in_branch(condition->type.lanes > 1, [&] { parts.push_back(print(side, lane)); });
  });
  if (sides[0].empty() && sides[1].empty()) return operation_text(expr, 1, parts, false, dialect_);

  const std::string result = symbols_.fresh("x");
  const auto assigning = [&](size_t side) {
    return concatenated(sides[side], {fmt::format("{} = {};", result, parts[side + 1].text)});
  };
  lines_.push_back(
      fmt::format("{} {};", dialect_.type(lane == kWhole ? expr->type : Type{expr.dtype()}), result));
  append_braced(lines_, fmt::format("if ({})", test.text), assigning(0));
  append_braced(lines_, "else", assigning(1));
  return {result};
}

Text ValuePrinter::by_lanes(const Expr& expr) {
  std::vector<std::string> lanes;
  for (int i = 0; i < expr->type.lanes; ++i) lanes.push_back(lane(expr, i).text);
  return {dialect_.vector(expr->type, lanes), Binding::Unary};
}

Text ValuePrinter::print_whole(const Expr& expr) {
  const std::vector<Expr>& operands = expr->operands;
  const auto all_whole = [&] { return map(operands, [&](const Expr& operand) { return whole(operand); }); };
  switch (expr->op) {
    case Op::Var: return symbols_.of(expr).size() == 1 ? Text{symbols_.of(expr)[0]} : by_lanes(expr);
    case Op::Broadcast: return {dialect_.splat(expr->type, whole(operands[0]).text), Binding::Unary};
    case Op::Async: return whole(operands[0]);
    case Op::Mma: return {dialect_.collective(expr->op, operands[0]->type, map(all_whole(), &Text::text))};
    case Op::LoadMatrix:
    case Op::LoadMatrixTransposed: {
      const Expr& row = operands[0];
      const bool is_row = row->op == Op::Load && size_of(row.dtype()) <= 2 &&
                          row->type.lanes * size_of(row.dtype()) == 16 &&
                          row->buffer()->scope == Scope::Shared;
      const auto from = is_row ? place(row->buffer(), row->operands[0]) : std::nullopt;
      if (!from || !from->is_aligned) {
        fail(
            "tensor cores read their operands from shared memory, in rows that start at multiples of 16 "
            "bytes");
      }
      return {dialect_.collective(expr->op, expr->type, {from->name + " + " + from->index})};
    }
    case Op::Load:
      if (is_texture(expr->buffer())) return is_texel(expr) ? texel(expr, kWhole) : by_lanes(expr);
      if (expr->buffer()->scope == Scope::Local) {
        const auto vector = local_vector(expr->buffer(), operands[0]);
        return vector ? Text{*vector} : by_lanes(expr);
      }
      if (const auto from = place(expr->buffer(), operands[0])) return {dialect_.load(*from), Binding::Unary};
      return by_lanes(expr);
    case Op::IfThenElse: return operands[0]->type.lanes == 1 ? choice(expr, kWhole) : by_lanes(expr);
    case Op::Select:
      return operands[0]->type.lanes == 1 ? operation_text(expr, 1, all_whole(), false, dialect_)
                                          : by_lanes(expr);
    default:
      if (!dialect_.has_vector_arithmetic() || !works_on_vectors(expr)) return by_lanes(expr);
      return operation_text(expr, expr->type.lanes, all_whole(), false, dialect_);
  }
}

bool ValuePrinter::is_fetched_whole(const Expr& expr) {
  if (has(expr->op, OpFlag::MovesFragments)) return true;
  if (!is_vector_type(expr->type) || is_of_one_lane_) return false;
  if (expr->op == Op::IfThenElse) return expr->operands[0]->type.lanes == 1 && expr->reads_memory;
  return expr->op == Op::Load && !is_texture(expr->buffer()) && expr->buffer()->scope != Scope::Local &&
         can_place(expr->buffer(), expr->operands[0]);
}

Text ValuePrinter::print_lane(const Expr& expr, int lane) {
  if (is_fetched_whole(expr)) return {dialect_.lane(named(expr).text, lane)};
  const std::vector<Expr>& operands = expr->operands;
  const auto in_lane = [&] {
    return map(operands, [&](const Expr& operand) { return this->lane(operand, lane); });
  };
  switch (expr->op) {
    case Op::Const: return constant_text(expr, dialect_);
    case Op::Var: {
      const std::vector<std::string>& names = symbols_.of(expr);
      return {std::ssize(names) == expr->type.lanes ? names[lane] : dialect_.lane(names[0], lane)};
    }
    case Op::Ramp: return whole(lane_of(expr, lane));
    case Op::Async:
    case Op::Broadcast: return this->lane(operands[0], lane);
    case Op::Load: return load_lane(expr, lane);
    case Op::IfThenElse: return choice(expr, lane);
    case Op::Dot: {
      const Type left = operands[0]->type;
      if (expr->type.lanes > 1 || left.lanes != 4 || size_of(left.element) > 1 ||
          operands[1].dtype() != DType::I8) {
        fail("on a GPU, 'dot' takes four bytes, four of int8, and one sum");
      }
      const std::string products =
          dialect_.dot(left.element, whole(operands[0]).text, whole(operands[1]).text);
      const std::vector<Text> terms = {whole(operands[2]), {products}};
      return operation_text(make_node(Op::Add, expr->type, {operands[2], operands[2]}), 1, terms, true,
                            dialect_);
    }
    case Op::Shuffle:
      // In place, it might stand where C evaluates it for some threads only.
      return name({expr.dtype()},
                  {dialect_.collective(expr->op, {expr.dtype()}, map(in_lane(), &Text::text))});
    default: {
      // The divisor of a vector is a constant only once it is one lane.
      const Expr shape = make_node(expr->op, expr->type, map(operands, [](const Expr& operand) {
                                     return operand->op == Op::Broadcast ? operand->operands[0] : operand;
                                   }));
      const bool may_overflow = is_integer(expr.dtype()) && symbols_.is_data(expr);
      return operation_text(shape, 1, in_lane(), may_overflow, dialect_);
    }
  }
}

Text ValuePrinter::texel(const Expr& load, int lane) {
  const auto coordinate = [&](size_t i) {
    return this->lane(cast(DType::I32, load->operands[i]), lane).text;
  };
  const Text read = {
      dialect_.read_texel(load->buffer(), symbols_.of(load->buffer()), coordinate(1), coordinate(0))};
  return lane == kWhole ? read : name({load.dtype(), kTexelLanes}, read);
}

Text ValuePrinter::load_lane(const Expr& load, int lane) {
  const Buffer& buffer = load->buffer();
  if (buffer->scope == Scope::Local) return {local_element(buffer, load->operands[0], lane)};
  if (!is_texture(buffer)) {
    const std::string stored = dialect_.load(place(buffer, load->operands[0], lane));
    // A caller's byte may hold anything, and an index that is proved in range may follow from it.
    return buffer.dtype() == DType::Bool ? Text{stored + " != 0", Binding::Equality}
                                         : Text{stored, Binding::Unary};
  }
  const std::string all = texel(load, lane).text;
  if (const Expr which = lane_of(load->operands[2], lane); which.defined() && is_const(which)) {
    return {dialect_.lane(all, some_lane(*which.as_int(), kTexelLanes))};
  }
  const std::string pick =
      dialect_.define(dialect_.type({load.dtype()}), fmt::format("pick_{}", to_string(load.dtype())),
                      dialect_.type({load.dtype(), kTexelLanes}) + " a, int i",
                      "i < 2 ? (i == 0 ? a.s0 : a.s1) : (i == 2 ? a.s2 : a.s3)");
  return {fmt::format("{}({}, {})", pick, all, this->lane(load->operands[2], lane).text)};
}

bool ValuePrinter::can_place(const Buffer& buffer, const Expr& index) const {
  const Expr base = dense_base(index);
  return base.defined() && is_vector_type({buffer.dtype(), index->type.lanes}) &&
         (dialect_.has_unaligned_vectors() ||
          symbols_.is_multiple(base, std::min(index->type.lanes, 16 / size_of(buffer.dtype()))));
}

std::optional<Place> ValuePrinter::place(const Buffer& buffer, const Expr& index) {
  if (index->type.lanes == 1) return place(buffer, index, 0);
  if (!can_place(buffer, index)) return std::nullopt;
  const Expr base = dense_base(index);
  const int lanes = index->type.lanes;
  return Place{buffer, symbols_.of(buffer), whole(base).as(Binding::Product), lanes,
               symbols_.is_multiple(base, std::min(lanes, 16 / size_of(buffer.dtype())))};
}

Place ValuePrinter::place(const Buffer& buffer, const Expr& index, int lane) {
  const Expr own = lane_of(index, lane);
  return {buffer, symbols_.of(buffer), (own.defined() ? whole(own) : this->lane(index, lane)).text};
}

std::optional<std::string> ValuePrinter::local_vector(const Buffer& buffer, const Expr& index) {
  const int lanes = symbols_.lanes_of(buffer);
  const Expr base = dense_base(index);
  if (index->type.lanes != lanes || !base.defined() || !symbols_.is_multiple(base, lanes)) {
    return std::nullopt;
  }
  return fmt::format("{}[{}]", symbols_.of(buffer),
                     is_const(base) ? std::to_string(*base.as_int() / lanes) : whole(base / lanes).text);
}

std::string ValuePrinter::local_element(const Buffer& buffer, const Expr& index, int lane) {
  const int lanes = symbols_.lanes_of(buffer);
  if (lanes == 1) return fmt::format("{}[{}]", symbols_.of(buffer), place(buffer, index, lane).index);
  if (const auto vector = local_vector(buffer, index)) return dialect_.lane(*vector, lane);
  const int64_t position = lane_of(index, lane).as_int().value();
  return dialect_.lane(fmt::format("{}[{}]", symbols_.of(buffer), position / lanes),
                       some_lane(position, lanes));
}

}  // namespace kiln::gpu
