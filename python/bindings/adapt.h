// Turns a method of Schedule into one for Python, so that a primitive is bound in one line.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>
#include <vector>

#include "bindings/handles.h"
#include "schedule/tails.h"
#include "support/error.h"

namespace kiln::python {

// For each parameter type of a Schedule method, what Python passes, and how to read it.

template <typename Parameter>
struct Argument {
  using Type = Parameter;
  static const Type& read(const Schedule&, const Type& value) { return value; }
};

template <>
struct Argument<LoopRef> {
  using Type = LoopHandle;
  static LoopRef read(const Schedule&, const LoopHandle& loop) { return loop.ref; }
};

template <>
struct Argument<BlockRef> {
  using Type = BlockOrName;
  static BlockRef read(const Schedule& s, const BlockOrName& block) { return resolve(s, block); }
};

/// Loops are listed as `*loops`.
template <>
struct Argument<std::vector<LoopRef>> {
  using Type = nb::args;
  static std::vector<LoopRef> read(const Schedule&, const nb::args& loops) {
    std::vector<LoopRef> refs;
    for (const nb::handle loop : loops) {
      if (!nb::isinstance<LoopHandle>(loop)) {
        throw nb::type_error(
            fmt::format("each argument must be a kiln.Loop, but one is {}", nb::repr(loop).c_str()).c_str());
      }
      refs.push_back(nb::cast<const LoopHandle&>(loop).ref);
    }
    return refs;
  }
};

template <auto parse>
struct Word {
  using Type = std::string_view;
  static auto read(const Schedule&, std::string_view word) { return parse(word); }
};

template <>
struct Argument<Tail> : Word<parse_tail> {};
template <>
struct Argument<Scope> : Word<parse_scope> {};
template <>
struct Argument<ThreadAxis> : Word<parse_thread_axis> {};

template <typename Result>
constexpr bool kIsHandle = std::same_as<Result, LoopRef> || std::same_as<Result, BlockRef>;
template <typename Item>
constexpr bool kIsHandle<std::vector<Item>> = kIsHandle<Item>;

template <typename Result, typename... Parameters>
auto adapt_call(auto method) {
  return [method](Schedule& s, const typename Argument<std::decay_t<Parameters>>::Type&... arguments) {
    const auto call = [&] { return (s.*method)(Argument<std::decay_t<Parameters>>::read(s, arguments)...); };
    if constexpr (kIsHandle<Result>) {
      return named(s, call());
    } else {
      return call();
    }
  };
}

/// A method that takes its arguments in Python's forms, and names the handles that it returns.
template <typename Result, typename... Parameters>
auto adapt(Result (Schedule::*method)(Parameters...)) {
  return adapt_call<Result, Parameters...>(method);
}

template <typename Result, typename... Parameters>
auto adapt(Result (Schedule::*method)(Parameters...) const) {
  return adapt_call<Result, Parameters...>(method);
}

}  // namespace kiln::python
