#include "ir/printer.h"

#include <cmath>
#include <set>

#include "ir/lexer.h"
#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln {
namespace {

std::string joined(const std::vector<std::string>& parts) {
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string constant_text(const Expr& expr) {
  const DType dtype = expr.dtype();
  if (dtype == DType::Bool) return is_true(expr) ? "true" : "false";
  std::string digits = fmt::format("{}", expr->value().bits);
  if (is_float(dtype)) {
    const double value = expr->value().real();
    digits = dtype == DType::F64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
    if (std::isnan(value)) digits = "nan";
    if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  }
  return dtype == DType::I64 || dtype == DType::F32 ? digits
                                                    : fmt::format("{}({})", to_string(dtype), digits);
}

/// Gives each variable and buffer a name that nothing else in scope has.
class Names {
 public:
  explicit Names(bool anonymous) : anonymous_(anonymous) {}

  const std::string& of(int64_t id, const std::string& wanted) {
    const auto [entry, is_new] = names_.try_emplace(id);
    if (is_new) {
      std::string name = anonymous_ ? fmt::format("v{}", live_.size()) : wanted;
      for (int suffix = 1; !taken_.insert(name).second; ++suffix) name = fmt::format("{}_{}", wanted, suffix);
      entry->second = quote_name(name);
      live_.emplace_back(id, std::move(name));
    }
    return entry->second;
  }

  std::string label(const std::string& name) const { return anonymous_ ? "_" : quote_name(name); }

  size_t mark() const { return live_.size(); }

  void release(size_t mark) {
    for (; live_.size() > mark; live_.pop_back()) {
      names_.erase(live_.back().first);
      taken_.erase(live_.back().second);
    }
  }

 private:
  bool anonymous_;
  std::unordered_map<int64_t, std::string> names_;
  std::set<std::string> taken_;
  std::vector<std::pair<int64_t, std::string>> live_;
};

class Printer {
 public:
  explicit Printer(bool anonymous = false) : names_(anonymous) {}

  std::string text(const Function& function) {
    for (const Expr& size : dims_of(function)) {
      line("dim {} from {} to {}", text(size), size->variable().min, size->variable().max);
    }
    const auto declare = [&](const Buffer& buffer) { return declaration(buffer); };
    const std::string inputs = joined(map(function.inputs, declare));
    const std::string outputs = joined(map(function.outputs, declare));
    nested(fmt::format("func {}({}) -> ({})", names_.label(function.name), inputs, outputs), function.body);
    return std::move(out_);
  }

  std::string text(const Stmt& stmt) {
    print(stmt);
    return std::move(out_);
  }

  std::string text(const std::vector<Expr>& exprs) {
    return joined(map(exprs, [&](const Expr& expr) { return text(expr); }));
  }

  /// Parenthesised if it binds less tightly than `context`.
  std::string text(const Expr& expr, int context = 0) {
    const OpTraits& opcode = traits(expr->op);
    if (!opcode.infix.empty()) {
      const std::string left =
          text(expr->operands[0], opcode.precedence + (has(expr->op, OpFlag::Compares) ? 1 : 0));
      const std::string right = text(expr->operands[1], opcode.precedence + 1);
      const std::string both = fmt::format("{} {} {}", left, opcode.infix, right);
      return opcode.precedence < context ? "(" + both + ")" : both;
    }
    const std::string operands = text(expr->operands);
    switch (expr->op) {
      case Op::Const: return constant_text(expr);
      case Op::Var: return names_.of(expr->variable().id, name_of(expr));
      case Op::Load: return fmt::format("{}[{}]", name(expr->buffer()), operands);
      case Op::Cast: return fmt::format("{}({})", to_string(expr.dtype()), operands);
      case Op::Bitcast: return fmt::format("bitcast({}, {})", operands, to_string(expr.dtype()));
      case Op::Ramp:
      case Op::Broadcast: return fmt::format("{}({}, {})", opcode.name, operands, expr->type.lanes);
      case Op::Call: return fmt::format("call {}({})", quote_name(expr->intrinsic().name), operands);
      case Op::Prefetch:
        return fmt::format("prefetch({}[{}], {})", name(expr->buffer()), operands,
                           std::get<PrefetchHint>(expr->payload).cache_level);
      default: return fmt::format("{}({})", opcode.name, operands);
    }
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    out_.append(2 * depth_, ' ');
    out_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  void indented(const Stmt& body) {
    const size_t mark = names_.mark();
    ++depth_;
    print(body);
    --depth_;
    names_.release(mark);
  }

  void nested(const std::string& head, const Stmt& body) {
    line("{} {{", head);
    indented(body);
    line("}}");
  }

  std::string name(const Buffer& buffer) { return names_.of(buffer->id, buffer.name()); }
  std::string when(const Expr& condition) { return condition.defined() ? " when " + text(condition) : ""; }

  std::string declaration(const Buffer& buffer) {
    std::string out = name(buffer);
    out += fmt::format(": {}[{}]", to_string(buffer.dtype()), text(buffer.shape()));
    if (buffer->scope != Scope::Global) out += fmt::format(" {}", to_string(buffer->scope));
    for (const auto& [axis, factor, offset] : buffer->alignments) {
      out += fmt::format(" align({}, {}, {})", axis, factor, offset);
    }
    if (const auto& strides = buffer->strides) {
      out += fmt::format(" strides({}) offset({})", text(strides->steps), text(strides->offset));
    }
    if (buffer->buffering == Buffering::Rolling) out += " rolling";
    if (buffer->buffering == Buffering::Pipelined) {
      out += buffer->stages == 2 ? " double" : fmt::format(" pipelined({})", buffer->stages);
    }
    return out;
  }

  std::string text(const Reducer& reducer) {
    if (reducer.simple_op()) return std::string(reducer.name());
    const size_t mark = names_.mark();
    const std::string arguments = text(concatenated(reducer.left, reducer.right));
    std::string out =
        fmt::format("custom({})({} -> {})", text(reducer.identity), arguments, text(reducer.combine));
    names_.release(mark);
    return out;
  }

  void print(const Stmt& stmt) {
    if (!stmt.empty()) stmt.visit([&](const auto& statement) { print(statement); });
  }

  void print(const Let& let) {
    const std::string var = text(let.var);
    if (let.value.defined() && let.value->type == let.var->type) {
      return line("let {} = {}", var, text(let.value));
    }
    line("let {}: {}{}", var, to_string(let.var->type), let.value.defined() ? " = " + text(let.value) : "");
  }

  void print(const Store& store) {
    line("{}[{}] = {}{}", name(store.buffer), text(store.indices), text(store.value), when(store.mask));
  }

  void print(const Reduce& step) {
    const std::string buffers = joined(map(step.buffers, [&](const Buffer& buffer) { return name(buffer); }));
    line("reduce {} {}[{}] with {}", text(*step.reducer), buffers, text(step.indices), text(step.values));
  }

  void print(const Alloc& alloc) { line("alloc {}{}", declaration(alloc.buffer), when(alloc.condition)); }
  void print(const Free& free) { line("free {}", name(free.buffer)); }
  void print(const Evaluate& evaluate) {
    line("evaluate{}", evaluate.value.defined() ? " " + text(evaluate.value) : "");
  }

  void print(const Sequence& parts) {
    for (const Stmt& part : parts.statements) print(part);
  }

  void print(const If& branch) {
    line("if {} {{", text(branch.condition));
    indented(branch.then);
    if (!branch.otherwise.empty()) {
      line("}} else {{");
      indented(branch.otherwise);
    }
    line("}}");
  }

  void print(const For& loop) {
    const size_t mark = names_.mark();
    std::string head = loop.kind == LoopKind::Serial ? "" : std::string(to_string(loop.kind));
    if (loop.axis) head += fmt::format("({})", to_string(*loop.axis));
    head += fmt::format("{}for {}", head.empty() ? "" : " ", text(loop.var));
    head += fmt::format(" in range({})", text(loop.count));
    if (!is_int(loop.start, 0)) head += " from " + text(loop.start);
    nested(loop.peel ? head + " peel" : head, loop.body);
    names_.release(mark);
  }

  void print(const Block& block) {
    const size_t mark = names_.mark();
    std::vector<std::string> iterators;
    for (size_t i = 0; i < block.iterators.size(); ++i) {
      const auto& [var, extent, is_reduction] = block.iterators[i];
      iterators.push_back(fmt::format("{}{}", is_reduction ? "reduce " : "", text(var)));
      iterators.back() +=
          ": " + text(extent) + (i < block.bindings.size() ? " = " + text(block.bindings[i]) : "");
    }
    const std::string predicate = when(is_true(block.predicate) ? Expr() : block.predicate);
    line("block {}({}){} {{", names_.label(block.name), joined(iterators), predicate);
    if (!block.init.empty()) {
      ++depth_;
      nested("init", block.init);
      --depth_;
    }
    indented(block.body);
    line("}}");
    names_.release(mark);
  }

  Names names_;
  std::string out_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_string(const Function& function) { return Printer().text(function); }
std::string to_string(const Stmt& stmt) { return Printer().text(stmt); }
std::string to_string(const Expr& expr) { return Printer().text(expr); }
std::string to_string(const std::vector<Expr>& exprs) { return "[" + Printer().text(exprs) + "]"; }
std::string structural_key(const Function& function) { return Printer(true).text(function); }

std::string to_string(Type type) {
  return type.lanes == 1 ? std::string(to_string(type.element))
                         : fmt::format("{}x{}", to_string(type.element), type.lanes);
}

std::string summary(const Stmt& stmt) {
  std::string first = to_string(stmt);
  first = first.substr(0, first.find('\n'));
  return first.ends_with(" {") ? first.substr(0, first.size() - 2) : first;
}

std::string quote_name(std::string_view name) {
  if (is_plain_name(name)) return std::string(name);
  std::string quoted = "`";
  while (!name.empty()) {
    const size_t length = name.front() == '`' || name.front() == '\\' ? 0 : printable_length(name);
    quoted +=
        length > 0 ? name.substr(0, length) : fmt::format("\\{:02x}", static_cast<uint8_t>(name.front()));
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return quoted + "`";
}

}  // namespace kiln
