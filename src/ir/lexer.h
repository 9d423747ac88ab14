#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace kiln {

struct Token {
  /// A Word may be a keyword; a QuotedName never is.
  enum class Kind : uint8_t { End, Word, QuotedName, Integer, Real, Symbol };

  Kind kind = Kind::End;
  std::string text;
  int line = 1;
  int column = 1;
};

/// Whether a name can be written without backticks.
bool is_plain_name(std::string_view name);

/// The tokens of IR text and of traces. White space, `#` comments and a byte-order mark are skipped.
class Lexer {
 public:
  /// `source` names the text in errors.
  Lexer(std::string_view text, std::string_view source);

  const Token& peek() const { return current_; }
  bool at_end() const { return current_.kind == Token::Kind::End; }
  Token next();

  /// Whether the next token is this keyword or symbol. `accept` then takes it, and `expect` insists.
  bool at(std::string_view text) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);

  std::string name();
  int64_t integer();

  /// Reads items separated by commas, and then `closer`.
  template <typename ReadItem>
  auto list(std::string_view closer, const ReadItem& read_item) {
    std::vector<decltype(read_item())> items;
    if (accept(closer)) return items;
    items.push_back(read_item());
    while (accept(",")) items.push_back(read_item());
    expect(closer);
    return items;
  }

  /// "file:line:column"
  std::string position(const Token& token) const;
  [[noreturn]] void error(const Token& token, std::string_view message) const;
  [[noreturn]] void expected(std::string_view what) const;

  /// Runs `action`, and reports an error that it throws at `token`.
  template <typename Action>
  auto located(const Token& token, const Action& action) const {
    try {
      return action();
    } catch (const Error&) {
      rethrow_with_context(position(token));
    }
  }

 private:
  char ahead(size_t offset = 0) const { return at_ + offset < text_.size() ? text_[at_ + offset] : '\0'; }
  char take();
  Token scan();
  void scan_number(Token& token);
  void scan_quoted(Token& token);

  std::string_view text_;
  std::string source_;
  size_t at_ = 0;
  int line_ = 1;
  int column_ = 1;
  Token current_;
};

}  // namespace kiln
