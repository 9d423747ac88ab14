// Statements, and the kernel around them.
#include "ir/printer.h"
#include "ir/traverse.h"
#include "lower/gpu/zeros.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/integer.h"
#include "targets/gpu/c/value_printer.h"

namespace kiln::gpu {
namespace {

bool holds_async_copy(const Stmt& body) {
  const auto is_async = [](const Store* store) { return store->value->op == Op::Async; };
  return std::ranges::any_of(find_all<Store>(body), is_async);
}

class KernelPrinter {
 public:
  KernelPrinter(const GpuKernel& kernel, Dialect& dialect)
      : kernel_(kernel), dialect_(dialect), symbols_(kernel.function) {}

  std::string run(const std::vector<Expr>& dims) {
    const Function& function = kernel_.function;
    std::vector<std::string> parameters = map(function.parameters(), [&](const Buffer& buffer) {
      return dialect_.parameter(buffer, symbols_.of(buffer), contains(function.outputs, buffer));
    });
    for (const Expr& dim : dims) parameters.push_back(dialect_.type(kIndex) + " " + symbols_.define(dim)[0]);
    // OpenCL wants these in the outermost scope.
    std::vector<SharedArray> arrays;
    for (const Alloc* alloc : find_all<Alloc>(function.body)) {
      if (alloc->buffer->scope != Scope::Shared) continue;
      arrays.push_back({alloc->buffer.dtype(), symbols_.of(alloc->buffer), array_length(alloc->buffer),
                        kernel_.shared.offsets.at(alloc->buffer)});
    }
    Lines body = dialect_.declare(arrays);
    append(body, lines_of(function.body));
    Lines lines;
    append_braced(
        lines, fmt::format("{}(\n    {})", dialect_.head(kernel_), fmt::join(parameters, ",\n    ")), body);
    return fmt::format("{}\n", fmt::join(lines, "\n"));
  }

 private:
  /// C has no empty arrays.
  static int64_t array_length(const Buffer& buffer) {
    return std::max<int64_t>(buffer.shape()[0].as_int().value(), 1);
  }

  Lines lines_of(const Stmt& body) {
    Lines outer = std::exchange(lines_, {});
    for (const Stmt& stmt : statements_of(body)) {
      ValuePrinter values(stmt, symbols_, dialect_, lines_);
      stmt.visit([&](const auto& statement) { print(statement, values); });
    }
    return std::exchange(lines_, std::move(outer));
  }

  template <typename... Args>
  void add(fmt::format_string<Args...> line, Args&&... args) {
    lines_.push_back(fmt::format(line, std::forward<Args>(args)...));
  }

  void print(const Let& let, ValuePrinter& values) {
    const Type type = let.var->type;
    const bool is_by_lanes = type.lanes > 1 && (!is_vector_type(type) || !is_float(type.element));
    const std::vector<std::string>& names = symbols_.define(let.var, is_by_lanes);
    const std::string declared = dialect_.type(is_by_lanes ? Type{type.element} : type);
    for (int lane = 0; lane < std::ssize(names); ++lane) {
      if (!let.value.defined()) {
        add("{} {};", declared, names[lane]);
        continue;
      }
      add("const {} {} = {};", declared, names[lane],
          (is_by_lanes ? values.lane(let.value, lane) : values.whole(let.value)).text);
    }
  }

  void print(const Alloc& alloc, ValuePrinter&) {
    const Buffer& buffer = alloc.buffer;
    if (buffer->scope == Scope::Shared) return;
    const int lanes = symbols_.lanes_of(buffer);
    add("{} {}[{}];", dialect_.type({buffer.dtype(), lanes}), symbols_.of(buffer),
        ceil_div(array_length(buffer), lanes));
  }

  void print(const If& branch, ValuePrinter& values) {
    const std::string condition = values.whole(branch.condition).text;
    append_braced(lines_, fmt::format("if ({})", condition), lines_of(branch.then));
    if (!branch.otherwise.empty()) append_braced(lines_, "else", lines_of(branch.otherwise));
  }

  void print(const For& loop, ValuePrinter& values) {
    const std::string type = dialect_.type(loop.var->type);
    const std::string name = symbols_.define(loop.var)[0];
    if (loop.axis) {
      const std::string start =
          is_int(loop.start, 0) ? "" : " + " + values.whole(loop.start).as(Binding::Product);
      if (uses(loop.body, loop.var)) {
        add("const {} {} = {}{};", type, name, dialect_.index_along(*loop.axis), start);
      }
      return append(lines_, lines_of(loop.body));
    }
    const std::string start = values.whole(loop.start).text;
    const std::string end = values.named(loop.start + loop.count).as(Binding::Shift);
    // Unrolled, such a loop would keep every step's addresses in registers, and spill.
    if (holds_async_copy(loop.body)) add("#pragma unroll 1");
    append_braced(lines_, fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1})", type, name, start, end),
                  lines_of(loop.body));
  }

  void print(const Evaluate& statement, ValuePrinter&) {
    const Expr& value = statement.value;
    if (value->op == Op::Barrier) add("{};", dialect_.barrier(kernel_.function));
    if (value->op == Op::AwaitCopies) add("{};", dialect_.await_copies(value->operands[0].as_int().value()));
  }

  void print(const Store& store, ValuePrinter& values) {
    if (is_texture(store.buffer)) return write_texel(store, values);
    const Expr& index = store.indices[0];
    const bool is_local = store.buffer->scope == Scope::Local;
    if (!store.mask.defined() && is_local) {
      // Arithmetic that must be written out lane by lane reads better a line for each.
      const bool computes = has(store.value->op, OpFlag::Lanewise) && store.value->op != Op::IfThenElse;
      const bool is_whole = dialect_.has_vector_arithmetic() || !computes;
      if (const auto vector = is_whole ? values.local_vector(store.buffer, index) : std::nullopt) {
        return add("{} = {};", *vector, values.whole(store.value).text);
      }
    } else if (const auto place = store.mask.defined() ? std::nullopt : values.place(store.buffer, index)) {
      if (copy_async(*place, store.value, values)) return;
      return add("{};", dialect_.store(*place, stored(store.value, values)));
    }
    for (int lane = 0; lane < store.value->type.lanes; ++lane) {
      const auto store_lane = [&] {
        const Text value = values.lane(store.value, lane);
        if (is_local) return add("{} = {};", values.local_element(store.buffer, index, lane), value.text);
        add("{};", dialect_.store(values.place(store.buffer, index, lane), value.text));
      };
      if (!store.mask.defined()) {
        store_lane();
        continue;
      }
      const std::string condition = values.lane(store.mask, lane).text;
      append_braced(lines_, fmt::format("if ({})", condition), values.in_branch(true, store_lane));
    }
  }

  std::string stored(const Expr& value, ValuePrinter& values) {
    const bool narrows =
        value->op == Op::Cast && value.dtype() == DType::F16 && dialect_.has_vector_arithmetic();
    if (!narrows) return values.whole(value).text;
    const Expr& wide = value->operands[0];
    return dialect_.convert(value->type, wide.dtype(), values.whole(wide).as(Binding::Unary), true);
  }

  void write_texel(const Store& store, ValuePrinter& values) {
    const Indices& at = store.indices;
    if (store.mask.defined() || !is_texel(load(store.buffer, at))) {
      fail(
          "'{}' is a texture, so it must be written a whole texel at a time\n  hint: vectorize its last "
          "dimension",
          store.buffer.name());
    }
    const auto coordinate = [&](size_t i) { return values.whole(cast(DType::I32, at[i])).text; };
    const std::string value = stored(store.value, values);
    const std::string y = coordinate(0);
    add("{};", dialect_.write_texel(store.buffer, symbols_.of(store.buffer), coordinate(1), y, value));
  }

  /// Prints the store as an asynchronous copy if it can be one, which takes 16 aligned bytes or as many
  /// zeros.
  bool copy_async(const Place& to, const Expr& value, ValuePrinter& values) {
    if (value->op != Op::Async || to.lanes * size_of(value.dtype()) != 16) return false;
    Expr source = value->operands[0];
    Expr is_inside = true;
    while (source->op == Op::IfThenElse && source->operands[0]->type == kBool &&
           is_all_zeros(source->operands[2])) {
      is_inside = is_inside & source->operands[0];
      source = Expr(source->operands[1]);
    }
    const auto from =
        source->op == Op::Load ? values.place(source->buffer(), source->operands[0]) : std::nullopt;
    if (from) add("{};", dialect_.copy_async(to, *from, values.whole(is_inside).as(Binding::Or)));
    return from.has_value();
  }

  template <typename Other>
  void print(const Other& other, ValuePrinter&) {
    fail<InternalError>("internal error: lowering has left '{}'", summary(other));
  }

  const GpuKernel& kernel_;
  Dialect& dialect_;
  Symbols symbols_;
  Lines lines_;
};

}  // namespace

KernelSource print_kernel(const GpuKernel& kernel, const std::vector<Expr>& dims, Dialect& dialect) {
  std::string text = KernelPrinter(kernel, dialect).run(dims);
  return {dialect.definitions(), std::move(text)};
}

}  // namespace kiln::gpu
