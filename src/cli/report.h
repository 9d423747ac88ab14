#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/text.h"

namespace kiln::cli {

/// Such as "97.4 MB".
std::string format_bytes(int64_t bytes);

/// Such as "12.3 ms".
std::string format_duration(double seconds);

/// The first few names, and how many more there are.
std::string abridge(const std::vector<std::string>& names);

/// Rows of printable text, in columns that line up.
class Table {
 public:
  /// `alignment` has a '<' or a '>' for each column.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add_row(const std::vector<std::string>& cells);
  std::string to_string() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace kiln::cli
