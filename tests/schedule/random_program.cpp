#include "tests/schedule/random_program.h"

#include "arith/simplify.h"
#include "compute/stage.h"
#include "ir/traverse.h"
#include "support/containers.h"

namespace kiln::test {
namespace {

constexpr int64_t kMaxElements = 100;
/// What a symbolic extent counts as, towards that limit.
constexpr int64_t kUsualSize = 5;
/// Larger values are clamped before further use, so that float32 holds every sum exactly.
constexpr int64_t kMaxMagnitude = 200;
constexpr int64_t kInputMagnitude = 4;

int64_t weight_of(const Shape& shape) {
  int64_t weight = 1;
  for (const Expr& extent : shape) weight *= std::max<int64_t>(extent.as_int().value_or(kUsualSize), 1);
  return weight;
}

Indices with(Indices indices, size_t axis, const Expr& index) {
  indices[axis] = index;
  return indices;
}

Indices inserted(Indices indices, size_t axis, const Expr& index) {
  indices.insert(indices.begin() + static_cast<ptrdiff_t>(axis), index);
  return indices;
}

Indices without(Indices indices, size_t axis) {
  indices.erase(indices.begin() + static_cast<ptrdiff_t>(axis));
  return indices;
}

class ProgramMaker {
 public:
  explicit ProgramMaker(Random& random)
      : random_(random), dtype_(random.pick(kFuzzedTypes)), is_large_(random.percent(4)) {}

  Schedule make() {
    for (const char* name : {"n", "m"}) {
      if (random_.percent(20)) {
        dims_.push_back(dim(name, random_.pick({0, 1, 4}), random_.pick({12, 1 << 20})));
      }
    }
    Shape shape = dims_;
    for (const size_t rank = random_.pick({1, 2, 2, 2, 3}); shape.size() < rank;) {
      shape.push_back(extent_beside(shape));
    }
    values_.push_back({input(random_.shuffled(shape)), kInputMagnitude});
    for (int64_t stages = random_.between(1, 4); stages > 0; --stages) add_operator();
    std::vector<Tensor> outputs = {values_.back().tensor};
    for (const Value& value : values_) {
      if (!contains(inputs_, value.tensor) && random_.percent(12)) append_unique(outputs, value.tensor);
    }
    return {inputs_, outputs};
  }

 private:
  struct Value {
    Tensor tensor;
    int64_t magnitude;
  };
  using Operator = void (ProgramMaker::*)(const Value&, size_t axis);
  using Element = std::function<Expr(const Indices&)>;

  void add_operator() {
    using M = ProgramMaker;
    Value x = random_.percent(80) ? values_.back() : random_.pick(values_);
    if (x.magnitude > kMaxMagnitude) {
      x = add("clamp", x.tensor.shape(), 9, [&](const Indices& i) { return min(max(x.tensor(i), -9), 9); });
    }
    if (x.tensor.rank() == 0) return broadcast(x, 0);
    const Operator chosen = random_.pick(
        {&M::unary,       &M::binary,      &M::binary,      &M::broadcast,   &M::transpose, &M::reshape,
         &M::slice,       &M::first_row,   &M::pad,         &M::stencil,     &M::window,    &M::window,
         &M::convolution, &M::contraction, &M::contraction, &M::contraction, &M::reduction, &M::reduction,
         &M::arg_extreme, &M::diamond,     &M::concat,      &M::gather,      &M::scan});
    (this->*chosen)(x, random_.below(x.tensor.rank()));
  }

  Expr extent_beside(const Shape& others) {
    if (!dims_.empty() && weight_of(others) * kUsualSize <= kMaxElements && random_.percent(15)) {
      return random_.pick(dims_);
    }
    if (random_.percent(2)) return 0;
    if (is_large_) {
      return std::clamp<int64_t>(8 * kMaxElements / weight_of(others), 1, random_.between(7, 40));
    }
    const int64_t wanted = random_.pick({1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12, 13, 16});
    return std::clamp<int64_t>(kMaxElements / weight_of(others), 1, wanted);
  }

  std::string name(const std::string& kind) const { return kind + std::to_string(values_.size()); }

  Tensor input(const Shape& shape) {
    return inputs_.emplace_back(placeholder(shape, dtype_, "in" + std::to_string(inputs_.size())));
  }

  Value add(const std::string& kind, const Shape& shape, int64_t magnitude, const Element& element) {
    return values_.emplace_back(Value{compute(shape, element, name(kind)), magnitude});
  }

  /// A bound on the terms of a sum over the extent.
  static int64_t terms_in(const Expr& extent) { return extent.as_int().value_or(kMaxMagnitude); }

  void unary(const Value& x, size_t axis) {
    add("unary", x.tensor.shape(), 2 * x.magnitude + 3, [&](const Indices& i) {
      return random_.pick({max(x.tensor(i), 0), x.tensor(i) * 2 + 1, x.tensor(i) + cast(dtype_, i[axis] % 3),
                           select(i[axis] <= i[0], x.tensor(i), 1 - x.tensor(i))});
    });
  }

  void binary(const Value& x, size_t axis) {
    const Shape& shape = x.tensor.shape();
    const bool has_bias = random_.percent(40);
    const auto is_alike = [&](const Value& y) {
      return y.magnitude <= kMaxMagnitude && equal(y.tensor.shape(), shape);
    };
    const Value y =
        has_bias ? Value{input({shape[axis]}), kInputMagnitude} : random_.pick(filter(values_, is_alike));
    add("binary", shape, (x.magnitude + 1) * (y.magnitude + 1), [&](const Indices& i) {
      return kiln::make(random_.pick({Op::Add, Op::Sub, Op::Mul}),
                        {x.tensor(i), y.tensor(has_bias ? Indices{i[axis]} : i)});
    });
  }

  void broadcast(const Value& x, size_t axis) {
    add("broadcast", inserted(x.tensor.shape(), axis, extent_beside(x.tensor.shape())), x.magnitude,
        [&](const Indices& i) { return x.tensor(without(i, axis)); });
  }

  void transpose(const Value& x, size_t axis) {
    const auto swapped = [&](Indices items) {
      std::swap(items[axis], items[(axis + 1) % items.size()]);
      return items;
    };
    add("transpose", swapped(x.tensor.shape()), x.magnitude,
        [&](const Indices& i) { return x.tensor(swapped(i)); });
  }

  void reshape(const Value& x, size_t axis) {
    const Shape& old = x.tensor.shape();
    Shape shape = random_.shuffled(old);
    if (const auto half = exact_quotient(old[axis], 2); half && random_.percent(50)) {
      shape = inserted(with(old, axis, *half), axis + random_.below(2), 2);
    } else if (axis > 0) {
      shape = without(with(old, axis, old[axis - 1] * old[axis]), axis - 1);
    }
    add("reshape", shape, x.magnitude,
        [&](const Indices& i) { return x.tensor(delinearize(linearize(i, shape), old)); });
  }

  void slice(const Value& x, size_t axis) {
    const Expr& extent = x.tensor.shape()[axis];
    const int64_t start = random_.between(0, can_prove(extent > 1) ? 1 : 0);
    const int64_t step = random_.between(1, 2);
    const bool flips = random_.percent(30);
    add("slice", with(x.tensor.shape(), axis, ceil_div(extent - start, step)), x.magnitude,
        [&](const Indices& i) {
          const Expr index = i[axis] * step + start;
          return x.tensor(with(i, axis, flips ? extent - 1 - index : index));
        });
  }

  /// Once a padding is inlined here, it may fold away and leave its producer with no reader.
  void first_row(const Value& x, size_t axis) {
    const Value wide = padded(x, axis, random_.between(0, 1), 1);
    add("row", without(x.tensor.shape(), axis), x.magnitude,
        [&](const Indices& i) { return wide.tensor(inserted(i, axis, 0)); });
  }

  Value padded(const Value& x, size_t axis, int64_t before, int64_t after) {
    const Expr& extent = x.tensor.shape()[axis];
    return add("pad", with(x.tensor.shape(), axis, extent + before + after), x.magnitude,
               [&](const Indices& i) {
                 const Expr index = i[axis] - before;
                 return if_then_else((index >= 0) & (index < extent), x.tensor(with(i, axis, index)),
                                     random_.between(-1, 1));
               });
  }

  void pad(const Value& x, size_t axis) { padded(x, axis, random_.between(0, 2), 1); }

  void stencil(const Value& x, size_t axis) {
    const Value wide = padded(x, axis, 1, 1);
    add("stencil", x.tensor.shape(), 2 * x.magnitude,
        [&](const Indices& i) { return wide.tensor(i) - wide.tensor(with(i, axis, i[axis] + 2)); });
  }

  void window(const Value& x, size_t axis) {
    const int64_t size = random_.between(2, 3);
    const int64_t stride = random_.pick({1, 1, 2});
    const bool fits = can_prove(x.tensor.shape()[axis] >= size);
    const Tensor source = (fits && random_.percent(40) ? x : padded(x, axis, 1, size - 2)).tensor;
    const Tensor weights = random_.percent(50) ? input({size}) : Tensor();
    const Expr k = reduce_axis(size);
    const Shape shape = with(source.shape(), axis, (source.shape()[axis] - size) / stride + 1);
    add("window", shape, x.magnitude * kInputMagnitude * size, [&](const Indices& i) {
      const Expr tap = source(with(i, axis, i[axis] * stride + k));
      return weights.defined() ? sum(tap * weights(k), {k}) : reduce_max(tap, {k});
    });
  }

  void convolution(const Value& x, size_t axis) {
    if (axis == 0) return window(x, axis);
    const auto shifted = [&](Indices i, const Expr& down, const Expr& across) {
      i[0] = i[0] + down;
      i[axis] = i[axis] + across;
      return i;
    };
    const Shape& shape = x.tensor.shape();
    const Value wide = add("pad", shifted(shape, 2, 1), x.magnitude, [&](const Indices& i) {
      const Indices at = shifted(i, -1, -1);
      return if_then_else((at[0] >= 0) & (at[0] < shape[0]) & (at[axis] >= 0), x.tensor(at), 0);
    });
    const Tensor weights = input({3, 2});
    const Indices taps = {reduce_axis(3, "ky"), reduce_axis(2, "kx")};
    add("convolution", shape, x.magnitude * kInputMagnitude * 6, [&](const Indices& i) {
      return sum(wide.tensor(shifted(i, taps[0], taps[1])) * weights(taps), taps);
    });
  }

  void contraction(const Value& x, size_t) {
    const Shape& shape = x.tensor.shape();
    const size_t last = shape.size() - 1;
    const Expr columns = extent_beside(shape);
    const bool is_transposed = random_.percent(40);
    const auto ordered = [&](const Expr& a, const Expr& b) {
      return is_transposed ? Indices{b, a} : Indices{a, b};
    };
    const Tensor weights = input(ordered(shape[last], columns));
    const Expr k = reduce_axis(shape[last]);
    add("product", with(shape, last, columns), x.magnitude * kInputMagnitude * terms_in(shape[last]),
        [&](const Indices& i) {
          return sum(x.tensor(with(i, last, k)) * weights(ordered(k, i[last])), {k});
        });
  }

  void reduction(const Value& x, size_t axis) {
    const Shape& shape = x.tensor.shape();
    std::vector<Expr> axes = {reduce_axis(shape[axis])};
    Shape kept = without(shape, axis);
    const bool takes_two = !kept.empty() && random_.percent(40);
    if (takes_two) {
      axes.push_back(reduce_axis(kept[0], "l"));
      kept = without(kept, 0);
    }
    add("reduction", kept, x.magnitude * terms_in(element_count(shape)), [&](const Indices& i) {
      const Expr term = x.tensor(inserted(takes_two ? inserted(i, 0, axes[1]) : i, axis, axes[0]));
      return random_.pick({&sum, &sum, &reduce_max, &reduce_min})(term, axes);
    });
  }

  void arg_extreme(const Value& x, size_t axis) {
    const Shape shape = without(x.tensor.shape(), axis);
    const Expr k = reduce_axis(x.tensor.shape()[axis]);
    const auto search = [&](const Indices& i) {
      return random_.pick({&argmax, &argmin})(x.tensor(inserted(i, axis, k)), k);
    };
    const std::vector<Tensor> best = compute_tuple(shape, search, name("best"));
    add("place", shape, x.magnitude + 9, [&](const Indices& i) {
      const Expr place = cast(dtype_, min(best[0](i), 9));
      return random_.percent(50) ? place : place + best[1](i);
    });
  }

  /// The shape of a softmax: a row's maximum, and then a sum, each spread back over the row.
  void diamond(const Value& x, size_t axis) {
    const Shape& shape = x.tensor.shape();
    const Expr k = reduce_axis(shape[axis]);
    const Value shifted = add("shifted", shape, 2 * x.magnitude, [&](const Indices& i) {
      return x.tensor(i) - reduce_max(x.tensor(with(i, axis, k)), {k});
    });
    if (random_.percent(50)) return;
    add("scaled", shape, shifted.magnitude * (terms_in(shape[axis]) + 1),
        [&](const Indices& i) { return shifted.tensor(i) + sum(shifted.tensor(with(i, axis, k)), {k}); });
  }

  void concat(const Value& x, size_t axis) {
    const Shape& shape = x.tensor.shape();
    const Tensor head = input(with(shape, axis, 2));
    add("concat", with(shape, axis, shape[axis] + 2), x.magnitude, [&](const Indices& i) {
      return if_then_else(i[axis] < 2, head(i), x.tensor(with(i, axis, i[axis] - 2)));
    });
  }

  void gather(const Value& x, size_t axis) {
    const Shape& shape = x.tensor.shape();
    if (!can_prove(shape[axis] > 0)) return unary(x, axis);
    const Tensor places = input({extent_beside(without(shape, axis))});
    add("gather", with(shape, axis, places.shape()[0]), x.magnitude, [&](const Indices& i) {
      return x.tensor(with(i, axis, min(max(cast(DType::I64, places(i[axis])), 0), shape[axis] - 1)));
    });
  }

  void scan(const Value& x, size_t axis) {
    const Shape& shape = x.tensor.shape();
    const Tensor totals = placeholder(shape, dtype_, name("scan"));
    const auto accumulate = [&](const Indices& row) {
      const Expr t = make_var("t");
      const Expr before = if_then_else(t > 0, totals(inserted(row, axis, t - 1)), 0);
      const Indices at = inserted(row, axis, t);
      return loop_nest({{t, shape[axis]}}, Store{totals, at, before + x.tensor(at)});
    };
    values_.push_back({compute_procedure({totals}, without(shape, axis), accumulate)[0],
                       x.magnitude * terms_in(shape[axis])});
  }

  Random& random_;
  DType dtype_;
  /// Has extents that fill whole vectors and register tiles.
  bool is_large_;
  std::vector<Expr> dims_;
  std::vector<Tensor> inputs_;
  std::vector<Value> values_;
};

}  // namespace

Schedule random_program(Random& random) { return ProgramMaker(random).make(); }

}  // namespace kiln::test
