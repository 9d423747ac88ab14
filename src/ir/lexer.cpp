#include "ir/lexer.h"

#include <array>
#include <charconv>

#include "ir/scope_names.h"
#include "support/containers.h"

namespace kiln {
namespace {

// Opcodes and types are not reserved: a call is told from a name by its parenthesis.
constexpr auto kKeywords = std::to_array<std::string_view>(
    {"align",  "alloc",    "and",   "block",    "bound",  "call", "dim",  "double",
     "else",   "evaluate", "false", "for",      "free",   "from", "func", "if",
     "inf",    "init",     "let",   "nan",      "None",   "or",   "peel", "parallel",
     "reduce", "rolling",  "true",  "unrolled", "vector", "when", "with"});
constexpr auto kPairs = std::to_array<std::string_view>({"->", "//", "==", "!=", "<=", ">=", "<<", ">>"});
constexpr std::string_view kSymbols = "()[]{},:=+-*/%<>.";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word_part(char c) { return is_letter(c) || is_digit(c); }

}  // namespace

bool is_plain_name(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_word_part) &&
         !contains(kKeywords, name) && !contains(kScopeNames, name);
}

Lexer::Lexer(std::string_view text, std::string_view source) : text_(text), source_(source) {
  if (text_.starts_with("\xEF\xBB\xBF")) at_ = 3;
  if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
    error({}, "the text is UTF-16; save it as UTF-8");
  }
  current_ = scan();
}

char Lexer::take() {
  const char c = text_[at_++];
  if (c == '\n' || (c == '\r' && ahead() != '\n')) {
    ++line_;
    column_ = 1;
  } else if ((c & 0xC0) != 0x80) {
    ++column_;
  }
  return c;
}

void Lexer::scan_number(Token& token) {
  const auto digits = [&] {
    while (is_digit(ahead())) token.text += take();
  };
  token.kind = Token::Kind::Integer;
  digits();
  if (ahead() == '.') {
    token.kind = Token::Kind::Real;
    token.text += take();
    digits();
  }
  const bool signed_exponent = (ahead(1) == '-' || ahead(1) == '+') && is_digit(ahead(2));
  if ((ahead() == 'e' || ahead() == 'E') && (signed_exponent || is_digit(ahead(1)))) {
    token.kind = Token::Kind::Real;
    token.text += take();
    token.text += take();
    digits();
  }
}

void Lexer::scan_quoted(Token& token) {
  token.kind = Token::Kind::QuotedName;
  take();
  while (ahead() != '`') {
    if (at_ == text_.size() || ahead() == '\n') error(token, "this name has no closing backtick");
    char c = take();
    if (c == '\\') {
      const std::string_view digits = text_.substr(at_, 2);
      unsigned char code = 0;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr != digits.data() + 2) {
        error(token, "a backslash in a name takes two hexadecimal digits");
      }
      take();
      take();
      c = static_cast<char>(code);
    }
    token.text += c;
  }
  take();
}

Token Lexer::scan() {
  for (bool in_comment = false; at_ < text_.size(); take()) {
    const char c = ahead();
    in_comment = (in_comment || c == '#') && c != '\n' && c != '\r';
    if (!in_comment && !contains(std::string_view(" \t\r\n"), c)) break;
  }
  Token token{.line = line_, .column = column_};
  if (at_ == text_.size()) return token;
  if (is_letter(ahead())) {
    token.kind = Token::Kind::Word;
    while (is_word_part(ahead())) token.text += take();
  } else if (is_digit(ahead())) {
    scan_number(token);
  } else if (ahead() == '`') {
    scan_quoted(token);
  } else {
    token.kind = Token::Kind::Symbol;
    if (contains(kPairs, text_.substr(at_, 2))) {
      token.text += take();
    } else if (!contains(kSymbols, ahead())) {
      const auto byte = static_cast<unsigned char>(ahead());
      error(token, byte > ' ' && byte < 127 ? fmt::format("unexpected character '{}'", ahead())
                                            : fmt::format("unexpected byte 0x{:02x}", byte));
    }
    token.text += take();
  }
  return token;
}

Token Lexer::next() { return std::exchange(current_, scan()); }

bool Lexer::at(std::string_view text) const {
  return current_.kind != Token::Kind::QuotedName && current_.text == text;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("'{}'", text));
}

std::string Lexer::name() {
  const bool is_name = current_.kind == Token::Kind::QuotedName || is_plain_name(current_.text);
  if (!is_name) expected("a name");
  return next().text;
}

int64_t Lexer::integer() {
  const std::string sign = accept("-") ? "-" : "";
  if (current_.kind != Token::Kind::Integer) expected("an integer");
  const std::string digits = sign + current_.text;
  int64_t value = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
    error(current_, fmt::format("{} does not fit 64 bits", digits));
  }
  next();
  return value;
}

std::string Lexer::position(const Token& token) const {
  return fmt::format("{}:{}:{}", source_, token.line, token.column);
}

void Lexer::error(const Token& token, std::string_view message) const {
  fail("{}: {}", position(token), message);
}

void Lexer::expected(std::string_view what) const {
  const std::string found = at_end() ? "the end of the text" : fmt::format("'{}'", current_.text);
  error(current_, fmt::format("expected {}, but found {}", what, found));
}

}  // namespace kiln
