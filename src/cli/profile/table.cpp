// The profile as a terminal shows it. A kernel has a line of figures, and under that what it computes:
//
//   kernel          launches     ms  share  GFLOP/s  GB/s  FLOP/B
//   k1_conv_relu           1  0.052  61.0%    139.0   3.6    38.9
//     float32[8,14,14,16] float32[2,3,3,16,16] float32[32] -> float32[8,14,14,32]
//     conv in float32; conv2d_1, relu_1
#include "cli/profile/profile.h"
#include "cli/report.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::cli {
namespace {

/// About a screenful.
constexpr size_t kKernelsShown = 10;
constexpr std::string_view kIndent = "  ";

std::string details_of(const Row& row) {
  const LaunchInfo& info = row.group.info;
  std::vector<std::string> shapes = row.shapes.reads;
  for (const std::string& written : row.shapes.writes) {
    shapes.push_back(shapes.size() == row.shapes.reads.size() ? "-> " + written : written);
  }
  if (row.has_other_shapes) shapes.emplace_back("and other shapes");

  std::string origin = fmt::format("{}{}", kIndent, fmt::join(info.rules, "+"));
  if (!info.factor_type.empty()) origin += " in " + info.factor_type;
  if (!info.nodes.empty()) origin += "; " + abridge(info.nodes);
  return wrapped(kIndent, shapes) + clipped(origin, report_width()) + '\n';
}

/// The headings, each row and the total. The names get the width that the figures leave.
std::vector<std::string> lines_of_figures(const Profile& profile, const std::vector<Row>& rows) {
  constexpr size_t kGap = 2;
  constexpr size_t kShortestName = 12;
  std::vector<Cells> lines = cells_of(profile, rows);
  const size_t columns = lines[0].size();
  size_t taken = 0;
  for (size_t column = 1; column < columns; ++column) {
    taken += kGap + std::ranges::max(map(lines, [&](const Cells& cells) { return cells[column].size(); }));
  }
  const size_t room = std::max(report_width(), taken + kShortestName) - taken;

  Table table('<' + std::string(columns - 1, '>'));
  for (Cells& cells : lines) {
    cells[0] = clipped(cells[0], room);
    table.add_row(cells);
  }
  return split_at('\n', table.to_string());
}

std::string kernels_of(const Profile& profile, bool in_full) {
  const std::span all(profile.rows);
  const bool is_abridged = !in_full && all.size() > kKernelsShown + 1;
  const size_t shown = is_abridged ? kKernelsShown : all.size();
  std::vector<Row> rows(all.begin(), all.first(shown).end());
  if (is_abridged)
    rows.push_back(sum_of(all.subspan(shown), fmt::format("{} more (--all)", all.size() - shown)));

  std::string text;
  const std::vector<std::string> lines = lines_of_figures(profile, rows);
  for (size_t line = 0; line < lines.size(); ++line) {
    text += lines[line] + '\n';
    if (line >= 1 && line <= shown) text += details_of(rows[line - 1]);
  }
  return text;
}

std::string memory_of(const ArenaUse& arena) {
  std::string text = fmt::format("arena: {}, of which at most {} is in use\n", format_bytes(arena.bytes),
                                 format_bytes(arena.peak_live_bytes));
  if (arena.data_sized_bytes > 0) {
    text +=
        fmt::format("tensors whose size comes from data: {} more\n", format_bytes(arena.data_sized_bytes));
  }
  return text;
}

std::string device_of(const measure::Measurement& measured) {
  const auto latencies = map(measured.latency, [](const auto& statistic) {
    return fmt::format("{} {}", statistic.first, format_duration(statistic.second));
  });
  return fmt::format("measured on {}, where it loads in {}\nlatency: {}\n", printable(measured.device),
                     format_duration(measured.load_seconds), fmt::join(latencies, ", "));
}

std::string roofs_of(const Roofs& roofs) {
  std::string text = fmt::format("roofs: {:.1f} GFLOP/s, {:.1f} GB/s over {}, {:.1f} GB/s from cache\n",
                                 1e-9 * roofs.flops_per_second, 1e-9 * roofs.memory_bytes_per_second,
                                 format_bytes(roofs.memory_test_bytes), 1e-9 * roofs.cache_bytes_per_second);
  for (const auto& [type, rate] : roofs.narrow_flops_per_second) {
    text += fmt::format("roof for products of {}: {:.1f} GFLOP/s\n", type, 1e-9 * rate);
  }
  return text;
}

}  // namespace

std::string table_of(const Profile& profile, bool in_full) {
  std::string text =
      profile.sizes.to_text(profile.model) + kernels_of(profile, in_full) + '\n' + memory_of(profile.arena);
  if (profile.elsewhere) text += device_of(*profile.elsewhere);
  if (profile.roofs) text += roofs_of(*profile.roofs);
  return text;
}

}  // namespace kiln::cli
