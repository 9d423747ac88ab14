#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/containers.h"

namespace kiln::capi {

/// Owns what the pointers in a C struct lead to.
class Keeper {
 public:
  template <typename T>
  const T* keep(T value) {
    return static_cast<const T*>(kept_.emplace_back(std::make_shared<T>(std::move(value))).get());
  }

  const char* text(std::string text) { return keep(std::move(text))->c_str(); }

  /// The results of `convert` on each item.
  template <typename Items, typename Convert>
  auto array(const Items& items, const Convert& convert) {
    return keep(map(items, convert))->data();
  }

  const char* const* texts(const std::vector<std::string>& texts) {
    return array(texts, [&](const std::string& item) { return text(item); });
  }

 private:
  std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace kiln::capi
