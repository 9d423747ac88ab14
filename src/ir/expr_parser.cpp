#include "ir/expr_parser.h"

#include <charconv>
#include <limits>

#include "ir/intrinsic.h"

namespace kiln {
namespace {

constexpr int64_t kMaxLanes = 1 << 16;

bool is_number(const Lexer& lexer) {
  const Token::Kind kind = lexer.peek().kind;
  return kind == Token::Kind::Integer || kind == Token::Kind::Real || lexer.at("inf") || lexer.at("nan");
}

template <typename Number>
bool read_number(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

const ExprParser::Named& ExprParser::look_up(const Token& name) const {
  for (size_t i = scope_.size(); i-- > 0;) {
    if (scope_[i].first == name.text) return scope_[i].second;
  }
  lexer_.error(name, fmt::format("'{}' is not defined here", name.text));
}

Buffer ExprParser::buffer() {
  const Token name = lexer_.peek();
  lexer_.name();
  const auto* found = std::get_if<Buffer>(&look_up(name));
  if (found == nullptr) lexer_.error(name, fmt::format("'{}' is a variable, not a buffer", name.text));
  return *found;
}

Type ExprParser::type() {
  const Token token = lexer_.peek();
  const std::string name = lexer_.name();
  const size_t cross = name.find('x');
  Type type{lexer_.located(token, [&] { return parse_dtype(name.substr(0, cross)); })};
  if (cross == std::string::npos) return type;
  if (!read_number(name.substr(cross + 1), type.lanes) || type.lanes < 1 || type.lanes > kMaxLanes) {
    lexer_.error(token, fmt::format("'{}' is not a type; a vector is written like float32x8", name));
  }
  return type;
}

ThreadAxis ExprParser::thread_axis() {
  const Token token = lexer_.peek();
  std::string axis = lexer_.name();
  lexer_.expect(".");
  axis += "." + lexer_.name();
  return lexer_.located(token, [&] { return parse_thread_axis(axis); });
}

int ExprParser::lanes() {
  const Token token = lexer_.peek();
  const int64_t count = lexer_.integer();
  if (count < 1 || count > kMaxLanes) {
    lexer_.error(token, fmt::format("a vector has 1 to {} lanes", kMaxLanes));
  }
  return static_cast<int>(count);
}

Expr ExprParser::number(bool negative) {
  const Token token = lexer_.next();
  const std::string text = (negative ? "-" : "") + token.text;
  int64_t integer = 0;
  double real = 0;
  if (token.kind == Token::Kind::Integer ? !read_number(text, integer) : !read_number(text, real)) {
    lexer_.error(token, fmt::format("{} does not fit 64 bits", text));
  }
  return token.kind == Token::Kind::Integer ? Expr(integer) : Expr(real);
}

Expr ExprParser::intrinsic_call() {
  const Token name = lexer_.peek();
  lexer_.name();
  auto intrinsic = lexer_.located(name, [&] { return find_intrinsic(name.text); });
  lexer_.expect("(");
  return call(std::move(intrinsic), exprs(")"));
}

Expr ExprParser::application(const Token& callee) {
  const std::optional<Op> op = find_op(callee.text);
  const auto argument = [&] {
    Expr value = expr();
    lexer_.expect(",");
    return value;
  };
  const auto finish = [&](const auto& build) {
    lexer_.expect(")");
    return lexer_.located(callee, build);
  };
  if (op == Op::Barrier) return finish(barrier);
  if (op == Op::AwaitCopies) return finish([lag = lexer_.integer()] { return await_copies(lag); });
  if (op == Op::Bitcast) {
    const Expr value = argument();
    const DType dtype = type().element;
    return finish([&] { return bitcast(dtype, value); });
  }
  if (op == Op::Ramp || op == Op::Broadcast) {
    const Expr base = argument();
    const Expr stride = op == Op::Ramp ? argument() : Expr();
    const int count = lanes();
    return finish([&] { return op == Op::Ramp ? ramp(base, stride, count) : broadcast(base, count); });
  }
  if (op == Op::Prefetch) {
    const Buffer target = buffer();
    lexer_.expect("[");
    const Indices indices = exprs("]");
    lexer_.expect(",");
    const int level = lanes();
    return finish([&] { return prefetch(target, indices, level); });
  }
  const std::vector<Expr> operands = exprs(")");
  return lexer_.located(callee, [&] {
    if (op && traits(*op).arity > 0) return make(*op, operands);
    if (op == Op::Shuffle && operands.size() == 2) return shuffle(operands[0], operands[1]);
    if (op == Op::Mma && operands.size() == 3) return mma(operands[0], operands[1], operands[2]);
    if (op == Op::Dot && operands.size() == 3) return dot(operands[0], operands[1], operands[2]);
    if (op == Op::Dot || (op && has(*op, OpFlag::Collective))) {
      fail("'{}' does not take {} operands", callee.text, operands.size());
    }
    const bool names_type =
        callee.text == "bool" || callee.text.find_first_of("0123456789") != std::string::npos;
    if (!names_type) fail("there is no function '{}'", callee.text);
    if (operands.size() != 1) fail("a cast takes one operand");
    return cast(parse_dtype(callee.text), operands[0]);
  });
}

Expr ExprParser::primary() {
  const Token token = lexer_.peek();
  if (lexer_.accept("-")) {
    if (is_number(lexer_)) return number(true);
    const Expr operand = scoped([&] { return primary(); });
    return lexer_.located(token, [&] { return -operand; });
  }
  if (lexer_.accept("(")) {
    Expr inner = expr();
    lexer_.expect(")");
    return inner;
  }
  if (is_number(lexer_)) return number(false);
  if (lexer_.accept("true")) return true;
  if (lexer_.accept("false")) return false;
  if (lexer_.accept("call")) return intrinsic_call();
  if (token.kind != Token::Kind::QuotedName && !is_plain_name(token.text)) lexer_.expected("an expression");
  lexer_.next();
  if (lexer_.accept("(")) return application(token);
  const Named named = look_up(token);
  if (const auto* var = std::get_if<Expr>(&named)) return *var;
  lexer_.expect("[");
  const Indices indices = exprs("]");
  return lexer_.located(token, [&] { return load(std::get<Buffer>(named), indices); });
}

Expr ExprParser::expr(int least_precedence) {
  Expr left = scoped([&] { return primary(); });
  for (int length = 0;; ++length) {
    const Token token = lexer_.peek();
    const bool mirrored = lexer_.at(">") || lexer_.at(">=");
    const std::optional<Op> op = mirrored ? (lexer_.at(">") ? Op::Lt : Op::Le) : find_infix_op(token.text);
    if (!op || token.kind == Token::Kind::QuotedName || traits(*op).precedence < least_precedence) {
      return left;
    }
    if (length > kMaxDepth) lexer_.error(token, "the expression is too long");
    lexer_.next();
    const Expr right = expr(traits(*op).precedence + 1);
    left =
        lexer_.located(token, [&] { return mirrored ? make(*op, {right, left}) : make(*op, {left, right}); });
  }
}

std::vector<Expr> ExprParser::exprs(std::string_view closer) {
  return lexer_.list(closer, [&] { return expr(); });
}

}  // namespace kiln
