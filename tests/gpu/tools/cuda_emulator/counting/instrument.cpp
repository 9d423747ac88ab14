#include "instrument.h"

#include <cctype>
#include <set>
#include <stdexcept>
#include <string_view>

namespace emu {
namespace {

constexpr size_t kNowhere = std::string::npos;

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

class Instrumenter {
 public:
  explicit Instrumenter(std::string_view kernel) : text_(kernel) {}

  std::string rewrite() { return rewrite(0, text_.size()); }

 private:
  std::string rewrite(size_t begin, size_t end) {
    std::string result;
    for (size_t at = begin; at < end;) at = rewrite_next(at, result);
    return result;
  }

  /// Appends what the text at `at` becomes, and returns where the rest begins.
  size_t rewrite_next(size_t at, std::string& result) {
    // A request to unroll must stand right before its loop, and the macros come between.
    if (has(at, "#pragma")) return text_.find('\n', at);
    if (has(at, "//")) {
      const size_t end = text_.find('\n', at);
      result += text_.substr(at, end - at);
      return end;
    }
    if (has(at, "*(vec<") || has(at, "*(const vec<")) {
      const size_t end = end_of_operand(end_of_brackets(at + 1));
      result += macro_for(end) + "(*" + rewrite(at + 1, end) + ')';
      return end;
    }
    if (!is_in_name(text_[at])) {
      result += text_[at];
      return at + 1;
    }

    const size_t after = end_of_name(at);
    const std::string name(text_.substr(at, after - at));
    if (name.starts_with("kiln_load_matrix")) {
      const size_t end = end_of_brackets(after);
      result += name + "(EMU_MATRIX_ROW" + rewrite(after, end) + ')';
      return end;
    }
    if (declares_memory(at, after)) {
      memories_.insert(name);
    } else if (memories_.contains(name) && has(after, "[") && !follows(at, "&") && !follows(at, ".")) {
      const size_t end = end_of_operand(at);
      result += macro_for(end) + '(' + name + rewrite(after, end) + ')';
      return end;
    }
    result += name;
    return after;
  }

  /// `T* name`, `T* __restrict__ name`, `T (&name)[N]` or `__shared__ T name[N]`.
  bool declares_memory(size_t name, size_t after) const {
    if (follows(name, "* ") || follows(name, "__restrict__ ")) return !has(after, "[");
    if (follows(name, "(&")) return has(after, ")[");
    const size_t statement = text_.find_last_of(";{", name) + 1;
    return has(after, "[") && text_.substr(statement, name - statement).find("__shared__") != kNowhere;
  }

  /// For an access that ends at `end`.
  std::string macro_for(size_t end) const {
    const size_t next = text_.find_first_not_of(" \n", end);
    if (has(next, "=") && !has(next, "==")) return "EMU_WRITE";
    const bool updates = std::string_view("+-*/%&|^").find(text_[next]) != kNowhere && has(next + 1, "=");
    return updates ? "EMU_UPDATE" : "EMU_READ";
  }

  /// Of `(a + b)`, `a` or `&a.b[i][j]`.
  size_t end_of_operand(size_t at) const {
    if (has(at, "&")) ++at;
    at = has(at, "(") ? end_of_brackets(at) : end_of_name(at);
    while (has(at, "[") || has(at, ".")) at = has(at, "[") ? end_of_brackets(at) : end_of_name(at + 1);
    return at;
  }

  size_t end_of_brackets(size_t at) const {
    for (int depth = 0; at < text_.size(); ++at) {
      if (text_[at] == '(' || text_[at] == '[') ++depth;
      if ((text_[at] == ')' || text_[at] == ']') && --depth == 0) return at + 1;
    }
    throw std::runtime_error("a bracket of the kernel is not closed");
  }

  size_t end_of_name(size_t at) const {
    while (at < text_.size() && is_in_name(text_[at])) ++at;
    return at;
  }

  bool has(size_t at, std::string_view word) const { return text_.substr(at).starts_with(word); }
  bool follows(size_t at, std::string_view word) const { return text_.substr(0, at).ends_with(word); }

  std::string_view text_;
  /// The pointers and shared arrays that have been declared so far.
  std::set<std::string> memories_;
};

bool writes_indices(std::string_view kernel) {
  const std::string_view head = kernel.substr(0, kernel.find('{'));
  return head.find("(long long*") != kNowhere || head.find(", long long*") != kNowhere ||
         head.find("  long long*") != kNowhere;
}

}  // namespace

std::string instrument(const std::string& source) {
  const size_t keyword = source.find("__global__");
  if (keyword == kNowhere) return source;
  const size_t start = source.rfind('\n', keyword) + 1;
  const std::string kernel = source.substr(start) + '\n';
  return source.substr(0, start) + "#include \"" EMU_SOURCES "/counting/probes.h\"\n" +
         "emu::Probe emu_probe = {nullptr, " + (writes_indices(kernel) ? "true" : "false") + "};\n" +
         Instrumenter(kernel).rewrite();
}

}  // namespace emu
