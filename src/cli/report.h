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

/// The columns that a report may fill: those of the terminal, or 80 where there is none.
size_t report_width();

/// Made printable, and cut to `width` with "..." if it is longer.
std::string clipped(std::string_view text, size_t width);

/// The phrases with spaces between them, in lines of the report's width. The first line starts with `lead`,
/// and the others are indented as far.
std::string wrapped(std::string_view lead, const std::vector<std::string>& phrases);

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
