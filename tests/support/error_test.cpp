#include "support/error_kinds.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

template <typename Kind>
class EveryKindOfError : public testing::Test {};

using Kinds = testing::Types<Error, UnsupportedError, ScheduleError, InternalError, ArgumentError,
                             MalformedModelError, OutOfMemoryError>;
TYPED_TEST_SUITE(EveryKindOfError, Kinds);

TYPED_TEST(EveryKindOfError, StaysAsItGainsContext) {
  const auto fail_in_context = [] {
    try {
      fail<TypeParam>("cause");
    } catch (const Error&) {
      rethrow_with_context("place");
    }
  };
  EXPECT_THAT(fail_in_context, testing::ThrowsMessage<TypeParam>(testing::StrEq("place: cause")));
}

}  // namespace
}  // namespace kiln::test
