// Reads a trace and takes its steps. A line is `results = primitive(arguments)`.
#include <map>
#include <variant>

#include "ir/expr_parser.h"
#include "schedule/state.h"
#include "schedule/tails.h"
#include "support/containers.h"

namespace kiln {
namespace {

using Handle = std::variant<LoopRef, BlockRef>;

/// The arguments of one step, read in order. Results can be named freely, and used by later steps.
class Arguments {
 public:
  Arguments(Lexer& lexer, const Schedule& schedule) : lexer_(lexer), schedule_(schedule) {}

  void begin() { is_first_ = true; }
  void name_result(const std::string& name, Handle handle) { results_[{name, handle.index()}] = handle; }

  /// Whether an optional argument follows.
  bool has_more() const { return lexer_.at(","); }

  LoopRef loop() { return next().read_loop(); }
  std::vector<LoopRef> loops() {
    return list([&] { return read_loop(); });
  }
  int64_t integer() { return next().lexer_.integer(); }
  int axis() { return static_cast<int>(std::clamp<int64_t>(integer(), -1000, 1000)); }
  std::vector<int64_t> integers() {
    return list([&] { return lexer_.integer(); });
  }
  std::string name() { return next().lexer_.name(); }
  Scope scope() { return next().word(parse_scope); }

  BlockRef block() {
    return next().named([&](const std::string& name) { return find<BlockRef>(name, &Schedule::get_block); });
  }

  Handle loop_or_block() {
    const std::string name = next().lexer_.peek().text;
    const auto is_named = [&](const For* loop) { return name_of(loop->var) == name; };
    is_first_ = true;
    const bool is_loop = results_.contains({name, Handle(LoopRef{}).index()}) ||
                         std::ranges::any_of(find_all<For>(schedule_.state().body()), is_named);
    return is_loop ? Handle(loop()) : Handle(block());
  }

  Tensor tensor() {
    return next().named([&](const std::string& name) {
      const Function& function = schedule_.state().function();
      for (const Buffer& buffer : concatenated(function.parameters(), buffers_allocated(function.body))) {
        if (buffer.name() == name) return buffer;
      }
      fail<ScheduleError>("there is no tensor '{}'", name);
    });
  }

  std::vector<std::optional<int64_t>> factors() {
    return list([&] { return lexer_.accept("None") ? std::nullopt : std::optional(lexer_.integer()); });
  }

  Tail tail() { return next().word(parse_tail); }

  ThreadAxis thread_axis() { return ExprParser(next().lexer_).thread_axis(); }

  /// `[i, j] -> [j // 4, i, j % 4]`
  IndexMap index_map() {
    ExprParser parser(lexer_);
    const std::vector<Expr> vars = list([&] { return make_var(lexer_.name()); });
    for (const Expr& var : vars) parser.define(var);
    lexer_.expect("->");
    lexer_.expect("[");
    return [vars, mapped = parser.exprs("]")](const Indices& indices) {
      if (indices.size() != vars.size()) {
        fail<ScheduleError>("the map takes {} indices, but the buffer has {}", vars.size(), indices.size());
      }
      return substitute(mapped, pair_up(vars, indices));
    };
  }

  double number() {
    const Token token = next().lexer_.peek();
    const Expr value = ExprParser(lexer_).expr();
    if (!is_const(value)) lexer_.error(token, "expected a number");
    return cast(DType::F64, value)->value().real();
  }

 private:
  Arguments& next() {
    if (!std::exchange(is_first_, false)) lexer_.expect(",");
    return *this;
  }

  template <typename Read>
  auto list(const Read& read) -> std::vector<decltype(read())> {
    next().lexer_.expect("[");
    return lexer_.list("]", read);
  }

  template <typename Parse>
  auto word(const Parse& parse) -> decltype(parse("")) {
    const Token token = lexer_.next();
    return lexer_.located(token, [&] { return parse(token.text); });
  }

  template <typename LookUp>
  auto named(const LookUp& look_up) -> decltype(look_up("")) {
    const Token token = lexer_.peek();
    const std::string name = lexer_.name();
    return lexer_.located(token, [&] { return look_up(name); });
  }

  template <typename Ref>
  Ref find(const std::string& name, Ref (Schedule::*by_name)(std::string_view) const) const {
    const auto found = results_.find({name, Handle(Ref{}).index()});
    return found == results_.end() ? (schedule_.*by_name)(name) : std::get<Ref>(found->second);
  }

  LoopRef read_loop() {
    return named([&](const std::string& name) { return find<LoopRef>(name, &Schedule::get_loop); });
  }

  Lexer& lexer_;
  const Schedule& schedule_;
  bool is_first_ = true;
  std::map<std::pair<std::string, size_t>, Handle> results_;
};

using Results = std::vector<Handle>;

/// A step with its arguments read. Reading comes first, so that a refusal is reported at the step's start.
using Action = std::function<Results(Schedule&)>;

/// Binds a method to its arguments. The braces at each use read them from left to right.
struct Bind {
  Action action;

  template <typename Result, typename... Parameters, typename... Values>
  Bind(Result (Schedule::*method)(Parameters...), Values... values)
      : action([=](Schedule& s) -> Results {
          if constexpr (std::is_void_v<Result>) {
            (s.*method)(values...);
            return {};
          } else if constexpr (std::is_same_v<Result, std::vector<LoopRef>>) {
            return map((s.*method)(values...), [](LoopRef loop) { return Handle(loop); });
          } else {
            return {(s.*method)(values...)};
          }
        }) {}
};

template <typename Ref>
Bind unit_loop_around(Ref ref) {
  return {static_cast<LoopRef (Schedule::*)(Ref)>(&Schedule::add_unit_loop), ref};
}

template <typename Ref>
Bind tensorized(Ref ref, const std::string& intrinsic) {
  return {static_cast<BlockRef (Schedule::*)(Ref, std::string_view)>(&Schedule::tensorize), ref, intrinsic};
}

const std::map<std::string, Bind (*)(Arguments&), std::less<>>& primitives() {
  using S = Schedule;
  using A = Arguments&;
  static const std::map<std::string, Bind (*)(Arguments&), std::less<>> table = {
      {"split",
       [](A a) { return Bind{&S::split, a.loop(), a.factors(), a.has_more() ? a.tail() : Tail::Guard}; }},
      {"fuse", [](A a) { return Bind{&S::fuse, a.loops()}; }},
      {"reorder", [](A a) { return Bind{&S::reorder, a.loops()}; }},
      {"merge", [](A a) { return Bind{&S::merge, a.loops()}; }},
      {"partition", [](A a) { return Bind{&S::partition, a.loop(), a.integers()}; }},
      {"add_unit_loop",
       [](A a) { return std::visit([](auto ref) { return unit_loop_around(ref); }, a.loop_or_block()); }},
      {"parallel", [](A a) { return Bind{&S::parallel, a.loop()}; }},
      {"vectorize", [](A a) { return Bind{&S::vectorize, a.loop()}; }},
      {"unroll", [](A a) { return Bind{&S::unroll, a.loop()}; }},
      {"bind", [](A a) { return Bind{&S::bind, a.loop(), a.thread_axis()}; }},
      {"compute_inline", [](A a) { return Bind{&S::compute_inline, a.block()}; }},
      {"reverse_compute_inline", [](A a) { return Bind{&S::reverse_compute_inline, a.block()}; }},
      {"compute_at", [](A a) { return Bind{&S::compute_at, a.block(), a.loop()}; }},
      {"reverse_compute_at", [](A a) { return Bind{&S::reverse_compute_at, a.block(), a.loop()}; }},
      {"cache_read", [](A a) { return Bind{&S::cache_read, a.block(), a.tensor(), a.scope()}; }},
      {"cache_write", [](A a) { return Bind{&S::cache_write, a.block(), a.scope()}; }},
      {"reindex", [](A a) { return Bind{&S::reindex, a.block(), a.tensor()}; }},
      {"decode_operand", [](A a) { return Bind{&S::decode_operand, a.block(), a.tensor()}; }},
      {"set_scope", [](A a) { return Bind{&S::set_scope, a.block(), a.scope()}; }},
      {"storage_align",
       [](A a) { return Bind{&S::storage_align, a.block(), a.axis(), a.integer(), a.integer()}; }},
      {"double_buffer", [](A a) { return Bind{&S::double_buffer, a.block()}; }},
      {"pipeline", [](A a) { return Bind{&S::pipeline, a.block(), a.integer()}; }},
      {"rolling_buffer", [](A a) { return Bind{&S::rolling_buffer, a.block()}; }},
      {"transform_layout",
       [](A a) {
         return Bind{&S::transform_layout, a.block(), a.index_map(),
                     a.has_more() ? std::optional(a.number()) : std::nullopt};
       }},
      {"prefetch",
       [](A a) {
         return Bind{&S::prefetch, a.loop(), a.tensor(), a.integer(),
                     a.has_more() ? std::optional(a.loop()) : std::nullopt};
       }},
      {"decompose_reduction", [](A a) { return Bind{&S::decompose_reduction, a.block(), a.loop()}; }},
      {"rfactor", [](A a) { return Bind{&S::rfactor, a.loop(), a.axis()}; }},
      {"group_einsum", [](A a) { return Bind{&S::group_einsum, a.block(), a.integers()}; }},
      {"pad_einsum", [](A a) { return Bind{&S::pad_einsum, a.block(), a.integers()}; }},
      {"decompose_padding", [](A a) { return Bind{&S::decompose_padding, a.block(), a.loop()}; }},
      {"blockize", [](A a) { return Bind{&S::blockize, a.loop()}; }},
      {"tensorize",
       [](A a) {
         return std::visit([&](auto ref) { return tensorized(ref, a.name()); }, a.loop_or_block());
       }},
  };
  return table;
}

}  // namespace

void Schedule::replay(std::string_view trace) {
  Schedule result = *this;
  Lexer lexer(trace, "trace");
  Arguments arguments(lexer, result);
  while (!lexer.at_end()) {
    const Token start = lexer.peek();
    Token primitive = lexer.next();
    std::vector<std::string> names;
    if (!lexer.at("(")) {
      names.push_back(primitive.text);
      while (lexer.accept(",")) names.push_back(lexer.name());
      lexer.expect("=");
      primitive = lexer.next();
    }
    const auto entry = primitives().find(primitive.text);
    if (entry == primitives().end()) {
      lexer.error(primitive, fmt::format("there is no primitive '{}'", primitive.text));
    }
    lexer.expect("(");
    arguments.begin();
    const Action action = entry->second(arguments).action;
    lexer.expect(")");

    const Results handles = lexer.located(start, [&] { return action(result); });
    if (!names.empty() && names.size() != handles.size()) {
      lexer.error(start, fmt::format("'{}' gives {} results here, not {}", primitive.text, handles.size(),
                                     names.size()));
    }
    for (size_t i = 0; i < names.size(); ++i) arguments.name_result(names[i], handles[i]);
  }
  *this = result;
}

}  // namespace kiln
