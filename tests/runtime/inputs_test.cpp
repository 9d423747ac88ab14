#include "tests/runtime/programs.h"

namespace kiln::test {
namespace {

Array zeros(std::vector<int64_t> shape, DType dtype = DType::F32) { return {dtype, std::move(shape)}; }

auto running(const Assembler& as, const Feeds& feeds) {
  return [=] { as.model().run(feeds); };
}

TEST(Inputs, NamesOneThatIsMissingOrUnknown) {
  const Assembler as = two_additions();
  const Array x = floats({1});
  EXPECT_THAT(running(as, {{"a", x}}), FailsWith("input 'b' is missing"));
  EXPECT_THAT(running(as, {{"a", x}, {"c", x}}), FailsWith("the model has no input 'c'; it takes 'a', 'b'"));
  EXPECT_THAT(running(as, {{"a", x}, {"b", x}, {"c", x}}), FailsWith("the model has no input 'c'"));
}

TEST(Inputs, NamesOneOfTheWrongTypeOrShape) {
  const Assembler as = add_weights();
  EXPECT_THAT(running(as, {{"x", zeros({2}, DType::F64)}}),
              FailsWith("input 'x' must be float32, but is float64"));
  EXPECT_THAT(running(as, {{"x", zeros({1, 2})}}),
              FailsWith("input 'x' must have the shape [2], but has [1, 2]"));
  EXPECT_THAT(running(as, {{"x", zeros({3})}}), FailsWith("input 'x' must have the shape [2], but has [3]"));
  EXPECT_THAT(running(as, {{"x", Array::view(DType::F32, {2}, nullptr)}}),
              FailsWith("input 'x' has no data"));
}

TEST(Inputs, NamesADimensionOutOfRangeOrInDispute) {
  const Assembler as = two_additions(4);
  EXPECT_THAT(running(as, {{"a", zeros({5})}, {"b", zeros({5})}}),
              FailsWith("input 'a' has n = 5, outside the range 0..4"));
  EXPECT_THAT(running(as, {{"a", zeros({2})}, {"b", zeros({3})}}),
              FailsWith("inputs 'a' and 'b' disagree on n: 2 and 3"));
}

TEST(Inputs, ChecksExtentsThatAreExpressions) {
  Assembler as;
  const SizeId past = as.dim("past", 0, 9);
  as.input("mask", {as.apply(Size::Kind::Add, past, as.constant(1))});
  as.input("cache", {past, past});
  EXPECT_NO_THROW(running(as, {{"mask", zeros({4})}, {"cache", zeros({3, 3})}})());
  EXPECT_THAT(running(as, {{"mask", zeros({3})}, {"cache", zeros({3, 3})}}),
              FailsWith("input 'mask' must have the shape [past + 1], but has [3], where past + 1 = 4"));
  EXPECT_THAT(running(as, {{"mask", zeros({4})}, {"cache", zeros({3, 2})}}),
              FailsWith("input 'cache' must have the shape [past, past], but has [3, 2], where past = 3"));
}

TEST(Inputs, MustBeLargeEnoughForTheOutputs) {
  Assembler as;
  const SizeId n = as.dim("n", 0, 9);
  as.input("x", {n});
  as.output("y", {as.apply(Size::Kind::Sub, n, as.constant(2))});
  EXPECT_THAT(running(as, {{"x", zeros({1})}}), FailsWith("output 'y' would have the shape [-1]"));
}

}  // namespace
}  // namespace kiln::test
