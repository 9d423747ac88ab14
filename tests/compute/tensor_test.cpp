// Tensor expressions, from their definitions to what the interpreter makes of them.
#include "compute/loop_nests.h"
#include "compute/pattern.h"
#include "kiln/schedule.h"
#include "support/containers.h"
#include "tests/ir/oracle.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

class Tensors : public testing::Test {
 protected:
  /// The elements of `result` where x is [[1, 5, 5], [4, 2, 0]].
  std::vector<double> elements_of(const Tensor& result) const {
    return numbers_in(
        Schedule({x}, {result}).interpret({array_of(DType::F32, {2, 3}, {1, 5, 5, 4, 2, 0})})[0]);
  }

  static Tensor scalar(const Expr& value) {
    return compute({}, [&](const Indices&) { return value; }, "s");
  }

  auto defining(const Expr& value) const {
    return [=, this] { Schedule({x}, {scalar(value)}); };
  }

  const Tensor x = placeholder({2, 3}, DType::F32, "x");
  const Expr r = reduce_axis(2, "r");
  const Expr k = reduce_axis(3, "k");
};

TEST_F(Tensors, ReductionsNest) {
  EXPECT_THAT(elements_of(scalar(sum(reduce_max(x(r, k), {k}) * 2, {r}) + prod(x(r, 0), {r}))),
              ElementsAre(22));
}

TEST_F(Tensors, AnInnerReductionIsComputedOverJustTheAxesThatItUses) {
  const Tensor centred =
      compute({2, 3}, [&](const Indices& i) { return x(i) - reduce_min(x(i[0], k), {k}); }, "c");
  EXPECT_THAT(elements_of(centred), ElementsAre(0, 4, 4, 4, 2, 0));
  const Buffer least = collect_stages({centred})[0].output();
  EXPECT_EQ(least.name(), "c_min");
  EXPECT_EQ(static_shape(least.shape()), std::vector<int64_t>{2});
}

TEST_F(Tensors, AReductionOverNothingIsItsIdentity) {
  const Expr none = reduce_axis(0);
  EXPECT_THAT(elements_of(scalar(prod(x(0, none), {none}) + sum(x(0, none), {none}))), ElementsAre(1));
}

TEST_F(Tensors, ArgmaxGivesTheFirstOfEqualValues) {
  const std::vector<Tensor> best =
      compute_tuple({2}, [&](const Indices& i) { return argmax(x(i[0], k), k); });
  EXPECT_THAT(elements_of(best[0]), ElementsAre(1, 0));
  EXPECT_THAT(elements_of(best[1]), ElementsAre(5, 4));
  EXPECT_EQ(collect_stages(best).size(), 1);
}

TEST_F(Tensors, ArgmaxCountsNanAsLargest) {
  EXPECT_THAT(elements_of(scalar(argmax(sqrt(x(1, k) - 3), k)[0])), ElementsAre(1));
}

TEST_F(Tensors, AReducerOfOnesOwn) {
  const auto extremes = [](const Indices& a, const Indices& b) {
    return Indices{min(a[0], b[0]), max(a[1], b[1])};
  };
  const std::vector<Expr> ends = reduce({x(r, k), x(r, k) + 1}, {r, k}, {1e9, -1e9}, extremes);
  EXPECT_THAT(elements_of(scalar(ends[1] - ends[0])), ElementsAre(6));
}

TEST_F(Tensors, ThePartsOfATupleHaveNamesOfTheirOwn) {
  const auto both =
      compute_tuple({3}, [&](const Indices& i) { return Indices{x(0, i[0]), x(1, i[0])}; }, "row");
  EXPECT_THAT(map(both, &Tensor::name), ElementsAre("row", "row_1"));
}

TEST_F(Tensors, LiteralsAdaptToTheOtherOperand) {
  EXPECT_THAT(elements_of(scalar(ceil_div(cast(DType::I32, x(0, 1)), 4))), ElementsAre(2));
  EXPECT_THAT([&] { cast(DType::I8, x(0, 0)) + 300; }, FailsWith("'add' is given int8 and int64"));
}

TEST_F(Tensors, ReadsMustBeProvedInBounds) {
  EXPECT_THAT(defining(sum(x(0, k + 1), {k})), FailsWith("may read 'x' out of bounds: index 1 is k + 1"));
  EXPECT_THAT(defining(sum(select(k < 2, x(0, k + 1), 0), {k})),
              FailsWith("guard the read with if_then_else"));
  EXPECT_THAT(elements_of(scalar(sum(if_then_else(k < 2, x(0, k + 1), 0), {k}))), ElementsAre(10));
  EXPECT_THAT(elements_of(scalar(sum(if_then_else(k > 2, x(0, k + 5), 1), {k}))), ElementsAre(3));
}

TEST_F(Tensors, MisusedAxes) {
  EXPECT_THAT(defining(x(0, k)), FailsWith("'s' uses 'k', which is none of its indices"));
  EXPECT_THAT(defining(sum(sum(x(0, k), {k}), {k})), FailsWith("reduces over 'k' twice"));
  EXPECT_THAT([&] { sum(x(0, k), {k, k}); }, FailsWith("lists the axis 'k' twice"));
  EXPECT_THAT([&] { sum(x(0, k), {k + 1}); }, FailsWith("runs over the results of reduce_axis"));
  EXPECT_THAT([&] { x(k); }, FailsWith("'x' has 2 dimensions, but is given 1 indices"));
}

TEST_F(Tensors, BadShapes) {
  EXPECT_THAT([] { placeholder({-1}); }, FailsWith("the negative extent -1"));
  EXPECT_THAT([&] { placeholder({k}); }, FailsWith("made of integers and symbolic dimensions"));
  EXPECT_THAT([] { placeholder({int64_t{1} << 40, int64_t{1} << 40}); }, FailsWith("does not fit 64 bits"));
}

TEST_F(Tensors, BadReducers) {
  const auto reducing = [&](const Expr& identity, const Expr& extra) {
    return [=, this] {
      reduce({x(0, k)}, {k}, {identity}, [&](auto a, auto b) { return Indices{a[0] + b[0] + extra}; });
    };
  };
  EXPECT_THAT(reducing(x(0, 0), 0), FailsWith("identity must be constant"));
  EXPECT_THAT(reducing(0, x(0, 0)), FailsWith("may use only its arguments"));
}

TEST_F(Tensors, BadParameters) {
  const Tensor first = scalar(x(0, 0));
  EXPECT_THAT([&] { Schedule({}, {first}); }, FailsWith("'s' reads 'x', which is not among the inputs"));
  EXPECT_THAT([&] { Schedule({}, {x}); }, FailsWith("the output 'x' is a placeholder"));
  EXPECT_THAT([&] { Schedule({x}, {first, first}); }, FailsWith("'s' is listed twice"));
}

TEST_F(Tensors, PatternsFollowStructure) {
  const Tensor w = placeholder({3, 4});
  const auto pattern = [](const Shape& shape, const std::function<Expr(const Indices&)>& element) {
    return pattern_of(collect_stages({compute(shape, element)}).back());
  };
  EXPECT_EQ(pattern({2, 3}, [&](const Indices& i) { return exp(x(i)); }), Pattern::Map);
  EXPECT_EQ(pattern({2, 4}, [&](const Indices& i) { return sum(x(i[0], k) * w(k, i[1]), {k}); }),
            Pattern::Contraction);
  EXPECT_EQ(pattern({2}, [&](const Indices& i) { return reduce_max(x(0, i[0] + r), {r}); }), Pattern::Window);
  EXPECT_EQ(pattern({2}, [&](const Indices& i) { return sum(x(i[0], k) * x(i[0], k), {k}); }),
            Pattern::Reduction);
}

}  // namespace
}  // namespace kiln::test
