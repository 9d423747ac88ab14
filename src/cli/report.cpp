#include "cli/report.h"

#include <algorithm>

#include "support/containers.h"
#include "support/error.h"
#include "support/os/terminal.h"

namespace kiln::cli {
namespace {

/// In characters of UTF-8.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

/// Three significant digits, in the first of the units (each 1000 times the last) that they fit.
std::string with_unit(double amount, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; amount >= 999.5 && unit + 1 != units.end(); ++unit) amount /= 1000;
  return amount >= 999.5 ? fmt::format("{:.0f} {}", amount, *unit) : fmt::format("{:.3g} {}", amount, *unit);
}

}  // namespace

std::string format_bytes(int64_t bytes) {
  return with_unit(static_cast<double>(bytes), {"B", "kB", "MB", "GB"});
}

std::string format_duration(double seconds) { return with_unit(seconds * 1e9, {"ns", "us", "ms", "s"}); }

std::string abridge(const std::vector<std::string>& names) {
  constexpr size_t kShown = 2;
  if (names.size() <= kShown) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(names).first(kShown), ", "),
                     names.size() - kShown);
}

size_t report_width() {
  constexpr size_t kUsualWidth = 80;
  return std::max(terminal_columns(stdout).value_or(0), kUsualWidth);
}

std::string clipped(std::string_view text, size_t width) {
  std::string shown = printable(text);
  return width_of(shown) <= width ? shown : fmt::format("{:.{}}...", shown, width - 3);
}

std::string wrapped(std::string_view lead, const std::vector<std::string>& phrases) {
  const size_t room = report_width() - lead.size();
  std::vector<std::string> lines;
  for (const std::string& phrase : phrases) {
    const std::string shown = printable(phrase);
    if (!lines.empty() && width_of(lines.back()) + 1 + width_of(shown) <= room) {
      lines.back() += ' ' + shown;
    } else {
      lines.push_back(shown);
    }
  }
  return lines.empty() ? ""
                       : fmt::format("{}{}\n", lead, fmt::join(lines, '\n' + std::string(lead.size(), ' ')));
}

void Table::add_row(const std::vector<std::string>& cells) {
  KILN_ASSERT(cells.size() == alignment_.size());
  rows_.push_back(map(cells, [](const std::string& cell) { return printable(cell); }));
}

std::string Table::to_string() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (alignment_[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace kiln::cli
