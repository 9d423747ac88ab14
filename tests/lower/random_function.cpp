#include "tests/lower/random_function.h"

#include "arith/analyzer.h"
#include "ir/traverse.h"
#include "support/containers.h"

namespace kiln::test {
namespace {

constexpr int64_t kRow = 12;

class FunctionMaker {
 public:
  explicit FunctionMaker(Random& random) : random_(random) {}

  Function make_function() {
    const Buffer input = make_buffer("x", DType::I32, {kRow});
    const std::vector<Buffer> outputs = {make_buffer("a", DType::I32, {kRow}),
                                         make_buffer("b", DType::I32, {3, 4})};
    const Expr size = dim("n", 0, 5);
    const Buffer gives_size = make_buffer("sized", DType::I32, {size});
    scope_ = {.indices = {size}, .readable = concatenated({input}, outputs), .writable = outputs};
    return {"f",
            {input, gives_size},
            outputs,
            sequence({filled(outputs[0]), filled(outputs[1]), body(3), body(3)})};
  }

 private:
  /// What the statement being made may use.
  struct Scope {
    std::vector<Expr> indices;
    std::vector<Expr> values;
    std::vector<Buffer> readable;
    std::vector<Buffer> writable;
    /// Under a concurrent loop: the one element that this iteration may write, and read back.
    std::optional<Element> own;
    bool is_in_vector = false;
    Expr last_test;
  };

  Expr affine() {
    Expr sum = random_.percent(50) ? 0 : random_.between(-2, 4);
    for (int64_t terms = random_.pick({0, 1, 1, 1, 2, 2}); terms > 0; --terms) {
      const Expr var = random_.percent(50) ? scope_.indices.back() : random_.pick(scope_.indices);
      sum = sum + var * random_.pick({1, 1, 1, 2, 4, -1});
    }
    return sum;
  }

  Expr index() {
    if (random_.percent(5)) return cast(DType::I64, read()) % 4;
    if (random_.percent(80)) return affine();
    return make(random_.pick({Op::FloorDiv, Op::FloorMod, Op::Min, Op::Max}),
                {affine(), random_.between(2, 4)});
  }

  Element element_of(const Buffer& buffer) {
    return {buffer, map(buffer.shape(), [&](const Expr& extent) {
              const Expr wanted = index();
              if (analyzer_.can_prove((wanted >= 0) & (wanted < extent))) return wanted;
              return random_.percent(50) ? wanted % extent : min(max(wanted, 0), extent - 1);
            })};
  }

  Expr read() {
    const Element element =
        scope_.own && random_.percent(30) ? *scope_.own : element_of(random_.pick(scope_.readable));
    return load(element.buffer, element.indices);
  }

  Expr condition() {
    // Equal conditions are what some passes look for.
    if (scope_.last_test.defined() && random_.percent(30)) return scope_.last_test;
    if (random_.percent(15)) {
      return make(random_.pick({Op::And, Op::And, Op::Or}), {condition(), condition()});
    }
    if (random_.percent(20)) return read() < random_.between(-1, 2);
    const Op comparison = random_.pick({Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne});
    return make(comparison, random_.shuffled<Expr>({index(), random_.between(0, 6)}));
  }

  Expr value(int depth) {
    if (depth == 0) {
      if (!scope_.values.empty() && random_.percent(30)) return random_.pick(scope_.values);
      return random_.percent(60) ? read() : cast(DType::I32, index());
    }
    const Expr first = value(static_cast<int>(random_.below(depth)));
    if (random_.percent(20)) {
      const Buffer& input = scope_.readable[0];
      const Expr at = affine();
      return if_then_else((at >= 0) & (at < kRow), input(at), first);
    }
    const Expr second = random_.percent(15) ? first : value(static_cast<int>(random_.below(depth)));
    if (random_.percent(20)) {
      return make(random_.pick({Op::Select, Op::IfThenElse}), {condition(), first, second});
    }
    return make(random_.pick({Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Max}), {first, second});
  }

  Stmt filled(const Buffer& buffer) {
    const auto axes = map(buffer.shape(), [](const Expr& extent) { return Axis{make_var("z"), extent}; });
    return loop_nest(
        axes, Store{buffer, vars_of(axes), cast(DType::I32, linearize(vars_of(axes), buffer.shape()))});
  }

  Stmt store() {
    const bool is_own = scope_.own && (scope_.writable.empty() || random_.percent(50));
    const Element target = is_own ? *scope_.own : element_of(random_.pick(scope_.writable));
    return Store{target.buffer, target.indices, value(static_cast<int>(random_.between(0, 2)))};
  }

  Stmt let() {
    const bool names_index = random_.percent(60);
    const Expr named = names_index ? index() : value(1);
    const Let let{make_var("t", named->type), named};
    analyzer_.bind(let);
    (names_index ? scope_.indices : scope_.values).push_back(let.var);
    return let;
  }

  Stmt scratch(int depth) {
    const Shape shape = random_.pick<Shape>({{kRow}, {kRow}, {6}, {3, 4}, {}});
    const Buffer buffer =
        make_buffer("s", DType::I32, shape, random_.pick({kiln::Scope::Global, kiln::Scope::Local}));
    const Element only = element_of(buffer);
    if (random_.percent(35) &&
        std::ranges::none_of(only.indices, [](const Expr& i) { return i->reads_memory; })) {
      // Just one element is used, so the buffer can shrink.
      const Stmt write = Store{buffer, only.indices, value(1)};
      const Expr& name = scope_.values.emplace_back(make_var("kept", {DType::I32}));
      return sequence({Alloc{buffer}, write, Let{name, buffer(only.indices)}});
    }
    const Scope outside = scope_;
    scope_.readable.push_back(buffer);
    scope_.writable.push_back(buffer);
    const Stmt uses = sequence({Alloc{buffer}, filled(buffer), body(depth)});
    scope_ = outside;
    return random_.percent(30) ? sequence({uses, Free{buffer}}) : uses;
  }

  Stmt branch(int depth) {
    const Expr test = scope_.last_test = condition();
    const auto under = [&](const Expr& holding) {
      const Analyzer::Scope assumption(analyzer_);
      analyzer_.assume(holding);
      return body(depth);
    };
    return If{test, under(test), random_.percent(30) ? under(negated(test)) : Stmt()};
  }

  /// Each iteration gets an element of one buffer to itself, and writes nothing else that outlives it.
  void make_concurrent(For& loop) {
    const auto rows =
        filter(scope_.writable, [](const Buffer& buffer) { return equal(buffer.shape(), {kRow}); });
    if (rows.empty()) return;
    loop.kind = random_.pick({LoopKind::Vector, LoopKind::Vector, LoopKind::Parallel});
    loop.count = random_.pick({1, 2, 3, 4, 4});
    if (loop.start->reads_memory) loop.start = 1;
    const Buffer row = random_.pick(rows);
    const Expr step = loop.var - loop.start;
    scope_.own = {row, {random_.pick({step, step + 5, step * 2, 7 - step})}};
    scope_.writable.clear();
    scope_.last_test = {};
    std::erase(scope_.readable, row);
    scope_.is_in_vector = loop.kind == LoopKind::Vector;
  }

  Stmt loop(int depth) {
    const Scope outside = scope_;
    For loop{.var = make_var("i"), .start = 0, .count = random_.between(0, 5), .peel = random_.percent(30)};
    if (!scope_.is_in_vector) {
      if (random_.percent(30)) loop.start = index();
      if (random_.percent(30)) loop.count = random_.percent(50) ? scope_.indices[0] : min(index(), 5);
      if (random_.percent(25)) make_concurrent(loop);
    }
    if (loop.kind == LoopKind::Serial && is_const(loop.count) && random_.percent(25)) {
      loop.kind = LoopKind::Unrolled;
    }
    const Analyzer::Scope inside(analyzer_);
    analyzer_.bind(loop);
    if (random_.percent(80)) scope_.indices.push_back(loop.var);
    loop.body = body(depth);
    scope_ = outside;
    return loop;
  }

  Stmt body(int depth) {
    const Scope outside = scope_;
    std::vector<Stmt> parts;
    for (int64_t count = random_.pick({1, 1, 1, 2, 2, 3}); count > 0; --count) {
      if (random_.percent(15)) parts.push_back(let());
      const int64_t choice = depth == 0 ? 0 : random_.between(0, 9);
      if (choice < 2) {
        parts.push_back(store());
      } else if (choice < 6) {
        parts.push_back(loop(depth - 1));
      } else {
        parts.push_back(choice < 9 || scope_.is_in_vector ? branch(depth - 1) : scratch(depth - 1));
      }
    }
    scope_ = outside;
    return sequence(parts);
  }

  Random& random_;
  Scope scope_;
  Analyzer analyzer_;
};

}  // namespace

Function random_function(Random& random) { return FunctionMaker(random).make_function(); }

}  // namespace kiln::test
