// A recursive-descent parser for the functions and statements of IR text. Expressions are in expr_parser.cpp.
#include "ir/parser.h"

#include "ir/expr_parser.h"
#include "ir/scope_names.h"
#include "ir/traverse.h"
#include "ir/verifier.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Parser {
 public:
  Parser(std::string_view text, std::string_view source) : lexer_(text, source), exprs_(lexer_) {}

  std::vector<Function> functions() {
    std::vector<Function> all;
    do {
      while (lexer_.accept("dim")) dimension();
      all.push_back(exprs_.scoped([&] { return function(); }));
    } while (!lexer_.at_end());
    return all;
  }

 private:
  void dimension() {
    const Token token = lexer_.peek();
    const std::string name = lexer_.name();
    if (!lexer_.accept("from")) return exprs_.define(dim(name));
    const int64_t min = lexer_.integer();
    lexer_.expect("to");
    const int64_t max = lexer_.integer();
    exprs_.define(lexer_.located(token, [&] { return dim(name, min, max); }));
  }

  Function function() {
    const Token head = lexer_.peek();
    lexer_.expect("func");
    Function function{.name = lexer_.name()};
    const auto parameters = [&] {
      lexer_.expect("(");
      return lexer_.list(")", [&] { return declaration(/*is_parameter=*/true); });
    };
    function.inputs = parameters();
    lexer_.expect("->");
    function.outputs = parameters();
    function.body = braces();
    if (const auto fault = find_fault(function)) {
      const auto place =
          std::ranges::find_if(places_, [&](const auto& p) { return p.first.identical(fault->stmt); });
      lexer_.error(place == places_.end() ? head : place->second, fault->message());
    }
    places_.clear();
    return function;
  }

  Strides strides() {
    lexer_.expect("(");
    Strides strides{.steps = exprs_.exprs(")")};
    lexer_.expect("offset");
    lexer_.expect("(");
    strides.offset = exprs_.expr();
    lexer_.expect(")");
    return strides;
  }

  /// A parameter may have strides.
  Buffer declaration(bool is_parameter = false) {
    TensorNode node{.id = next_id(), .name = lexer_.name()};
    lexer_.expect(":");
    const Token type_name = lexer_.peek();
    const Type type = exprs_.type();
    if (type.lanes != 1) lexer_.error(type_name, "a buffer holds scalars");
    node.dtype = type.element;
    lexer_.expect("[");
    node.shape = exprs_.exprs("]");
    if (std::ranges::any_of(kScopeNames, [&](std::string_view name) { return lexer_.at(name); })) {
      node.scope = parse_scope(lexer_.next().text);
    }
    while (lexer_.accept("align")) {
      lexer_.expect("(");
      const Token first = lexer_.peek();
      const std::vector<int64_t> numbers = lexer_.list(")", [&] { return lexer_.integer(); });
      if (numbers.size() != 3) lexer_.error(first, "align takes an axis, a factor and an offset");
      node.alignments.push_back({static_cast<size_t>(numbers[0]), numbers[1], numbers[2]});
    }
    if (is_parameter && lexer_.accept("strides")) node.strides = strides();
    if (lexer_.accept("double")) {
      node.buffering = Buffering::Pipelined;
    } else if (Lexer ahead = lexer_; ahead.accept("pipelined") && ahead.at("(")) {
      // It is no keyword, so the next statement may begin with a buffer of that name.
      lexer_.next();
      lexer_.next();
      const Token count = lexer_.peek();
      const int64_t stages = lexer_.integer();
      if (stages < 2 || stages > kMostStages)
        lexer_.error(count, fmt::format("a pipeline has 2 to {} stages", kMostStages));
      lexer_.expect(")");
      node.buffering = Buffering::Pipelined;
      node.stages = static_cast<int>(stages);
    } else if (lexer_.accept("rolling")) {
      node.buffering = Buffering::Rolling;
    }
    Buffer buffer(std::make_shared<const TensorNode>(std::move(node)));
    exprs_.define(buffer);
    return buffer;
  }

  Stmt braces() {
    lexer_.expect("{");
    return statements();
  }

  /// Up to and including the closing brace.
  Stmt statements() {
    return exprs_.scoped([&] {
      std::vector<Stmt> parts;
      while (!lexer_.accept("}")) {
        const Token first = lexer_.peek();
        parts.push_back(statement());
        places_.emplace_back(parts.back(), first);
      }
      return sequence(parts);
    });
  }

  Stmt statement() {
    if (lexer_.accept("let")) return let();
    if (lexer_.accept("reduce")) return reduce();
    if (lexer_.accept("alloc")) return Alloc{declaration(), when()};
    if (lexer_.accept("free")) return Free{exprs_.buffer()};
    if (lexer_.accept("if")) return branch();
    if (lexer_.accept("evaluate")) return Evaluate{exprs_.expr()};
    if (lexer_.accept("block")) return exprs_.scoped([&] { return block(); });
    for (const LoopKind kind : {LoopKind::Parallel, LoopKind::Vector, LoopKind::Unrolled, LoopKind::Bound}) {
      if (lexer_.accept(to_string(kind))) return exprs_.scoped([&] { return loop(kind); });
    }
    if (lexer_.at("for")) return exprs_.scoped([&] { return loop(LoopKind::Serial); });
    if (lexer_.peek().kind != Token::Kind::QuotedName && !is_plain_name(lexer_.peek().text)) {
      lexer_.expected("a statement or '}'");
    }
    return store();
  }

  Expr when() { return lexer_.accept("when") ? exprs_.expr() : Expr(); }

  Indices indices() {
    lexer_.expect("[");
    return exprs_.exprs("]");
  }

  template <typename Read>
  auto separated(const Read& read) {
    std::vector items = {read()};
    while (lexer_.accept(",")) items.push_back(read());
    return items;
  }

  Stmt let() {
    const std::string name = lexer_.name();
    const std::optional<Type> type = lexer_.accept(":") ? std::optional(exprs_.type()) : std::nullopt;
    if (!type && !lexer_.at("=")) lexer_.expected("':' or '='");
    Expr value = lexer_.accept("=") ? exprs_.expr() : Expr();
    if (type && value.defined()) value = adapted(value, type->element);
    const Expr var = make_var(name, type ? *type : value->type);
    exprs_.define(var);
    return Let{var, value};
  }

  Stmt store() {
    Store store{exprs_.buffer(), indices()};
    lexer_.expect("=");
    store.value = adapted(exprs_.expr(), store.buffer.dtype());
    store.mask = when();
    return store;
  }

  ReducerPtr custom_reducer() {
    const Token token = lexer_.peek();
    lexer_.expect("(");
    const std::vector<Expr> identity = exprs_.exprs(")");
    lexer_.expect("(");
    const std::vector<std::string> names = lexer_.list("->", [&] { return lexer_.name(); });
    if (names.size() != 2 * identity.size()) {
      lexer_.error(token, "a reducer takes two arguments for each identity");
    }
    std::vector<Expr> arguments;
    for (size_t i = 0; i < names.size(); ++i) {
      exprs_.define(arguments.emplace_back(make_var(names[i], identity[i % identity.size()]->type)));
    }
    const std::vector<Expr> results = exprs_.exprs(")");
    return lexer_.located(token, [&] {
      return make_reducer(identity, [&](const auto& left, const auto& right) {
        return substitute(results, pair_up(arguments, concatenated(left, right)));
      });
    });
  }

  Stmt reduce() {
    const Token token = lexer_.peek();
    const std::optional<Op> op = find_simple_reducer(token.text);
    if (!op && !lexer_.at("custom")) lexer_.expected("sum, prod, min, max or custom");
    lexer_.next();
    Reduce step;
    if (!op) step.reducer = exprs_.scoped([&] { return custom_reducer(); });
    step.buffers = separated([&] { return exprs_.buffer(); });
    if (op) {
      step.reducer = lexer_.located(token, [&] { return simple_reducer(*op, step.buffers[0].dtype()); });
    }
    step.indices = indices();
    lexer_.expect("with");
    step.values = separated([&] { return exprs_.expr(); });
    return step;
  }

  Stmt branch() {
    If branch{exprs_.expr(), braces()};
    if (lexer_.accept("else")) {
      branch.otherwise = lexer_.at("if") ? exprs_.scoped([&] { return statement(); }) : braces();
    }
    return branch;
  }

  Stmt loop(LoopKind kind) {
    For loop{.kind = kind};
    if (lexer_.accept("(")) {
      loop.axis = exprs_.thread_axis();
      lexer_.expect(")");
    }
    lexer_.expect("for");
    const std::string name = lexer_.name();
    for (const std::string_view word : {"in", "range", "("}) lexer_.expect(word);
    loop.count = exprs_.expr();
    lexer_.expect(")");
    loop.start = lexer_.accept("from") ? exprs_.expr() : int_constant(loop.count.dtype(), 0);
    if (is_signed(loop.start.dtype()) && is_signed(loop.count.dtype())) {
      const DType wider = std::max(loop.start.dtype(), loop.count.dtype());
      loop.start = cast(wider, loop.start);
      loop.count = cast(wider, loop.count);
    }
    loop.peel = lexer_.accept("peel");
    loop.var = make_var(name, loop.count->type);
    exprs_.define(loop.var);
    loop.body = braces();
    return loop;
  }

  Stmt block() {
    Block block{.id = next_id(), .name = lexer_.name()};
    lexer_.expect("(");
    block.iterators = lexer_.list(")", [&] {
      const bool is_reduction = lexer_.accept("reduce");
      const Expr var = make_var(lexer_.name());
      lexer_.expect(":");
      const Expr extent = exprs_.expr();
      if (lexer_.accept("=")) block.bindings.push_back(exprs_.expr());
      return Iterator{var, extent, is_reduction};
    });
    if (const Expr predicate = when(); predicate.defined()) block.predicate = predicate;
    for (const Iterator& iterator : block.iterators) exprs_.define(iterator.var);
    lexer_.expect("{");
    if (lexer_.accept("init")) block.init = braces();
    block.body = statements();
    return block;
  }

  Lexer lexer_;
  ExprParser exprs_;
  /// Where each statement of the current function starts, for the verifier's errors.
  std::vector<std::pair<Stmt, Token>> places_;
};

}  // namespace

std::vector<Function> parse_functions(std::string_view text, std::string_view source) {
  return Parser(text, source).functions();
}

Function parse_function(std::string_view text, std::string_view source) {
  std::vector<Function> functions = parse_functions(text, source);
  if (functions.size() != 1) fail("{}: expected one function, but found {}", source, functions.size());
  return std::move(functions[0]);
}

}  // namespace kiln
