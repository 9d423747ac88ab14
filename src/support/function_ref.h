#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

namespace kiln {

template <typename Signature>
class FunctionRef;

/// A callback parameter that neither allocates nor outlives the call that it is passed to.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename Callable>
    requires(!std::same_as<Callable, FunctionRef> && std::is_invocable_r_v<Result, const Callable&, Args...>)
  FunctionRef(const Callable& callable)
      : callable_(reinterpret_cast<uintptr_t>(std::addressof(callable))),
        call_([](uintptr_t target, Args... args) -> Result {
          const auto& referent = *reinterpret_cast<const Callable*>(target);
          return static_cast<Result>(referent(std::forward<Args>(args)...));
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  /// An integer, because no pointer type holds both objects and functions.
  uintptr_t callable_;
  Result (*call_)(uintptr_t, Args...);
};

}  // namespace kiln
