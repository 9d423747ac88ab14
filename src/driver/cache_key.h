#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "targets/target.h"

namespace kiln {

/// All that decides the result of a compile, but for a user's rules.
class CacheKey {
 public:
  CacheKey(const OnnxSource& source, const CompileOptions& options, const Target& target);

  const std::string& text() const { return text_; }

  /// Whether no file has changed since it went into the key.
  bool is_current() const;

 private:
  template <typename... Values>
  void add(const Values&... values);
  void add_file(const std::filesystem::path& path);
  void add_source(const OnnxSource& source);
  void add_records(const std::filesystem::path& path, const TargetInfo& target);
  void add_options(const CompileOptions& options);
  void add_target(const Target& target);

  std::string text_;
  std::vector<std::pair<std::filesystem::path, std::string>> stamps_;
};

}  // namespace kiln
