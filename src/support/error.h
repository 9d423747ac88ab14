#pragma once

#include <fmt/format.h>

#include <utility>

#include "kiln/error.h"
#include "support/text.h"

namespace kiln {

/// Throws `Kind` with a formatted message, which is safe to print whatever names it quotes.
template <typename Kind = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(printable(fmt::format(message, std::forward<Args>(args)...), Newlines::Keep));
}

[[noreturn]] void internal_error(const char* what, const char* file, int line);

/// Call from a catch block: throws the same kind of error again, as "context: message".
[[noreturn]] void rethrow_with_context(std::string_view context);

}  // namespace kiln

/// States an invariant of Kiln's own, in every build. Bad input gets `fail` instead.
#define KILN_ASSERT(condition) \
  ((condition) ? void() : ::kiln::internal_error(#condition, __FILE_NAME__, __LINE__))
#define KILN_UNREACHABLE() ::kiln::internal_error("unreachable code", __FILE_NAME__, __LINE__)
