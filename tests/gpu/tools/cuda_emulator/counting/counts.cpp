#include "counts.h"

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "../failure.h"
#include "hardware.h"

namespace emu {
namespace {

void add_traffic(Traffic& sum, const Traffic& more) {
  for (const auto& [path, requests] : more) sum[path].add(requests);
}

/// Writes the members of a JSON object, between braces.
class Object {
 public:
  explicit Object(std::ostream& out) : out_(out) { out_ << '{'; }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object() { out_ << '}'; }

  /// The value is to be written to the result.
  std::ostream& operator[](const std::string& name) {
    out_ << (is_empty_ ? "" : ", ") << std::quoted(name) << ": ";
    is_empty_ = false;
    return out_;
  }

 private:
  std::ostream& out_;
  bool is_empty_ = true;
};

std::string ratio(int64_t part, int64_t whole) {
  return whole == 0 ? "null" : std::to_string(static_cast<double>(part) / static_cast<double>(whole));
}

void write(std::ostream& out, const Index& size) {
  out << '[' << size.x << ", " << size.y << ", " << size.z << ']';
}

void write(Object& object, const std::string& prefix, const Footprint& footprint) {
  object[prefix + "sectors"] << footprint.sectors;
  object[prefix + "bytes"] << footprint.bytes;
  object[prefix + "used"] << ratio(footprint.bytes, footprint.sectors * kSectorBytes);
}

void write(std::ostream& out, Path path, const Requests& requests, bool has_unions) {
  Object object(out);
  object["requests"] << requests.count;
  if (path == Path::Shared) {
    object["conflicts"] << requests.conflicts;
    return;
  }
  object["sectors_per_request"] << ratio(requests.by_request.sectors, requests.count);
  write(object, "", requests.by_request);
  if (has_unions && path != Path::Copy) write(object, "block_", requests.by_block);
}

const char* name_of(Path path) {
  switch (path) {
    case Path::Shared: return "shared";
    case Path::Copy: return "copies";
    case Path::Load: return "loads";
    case Path::Store: return "stores";
  }
  std::abort();
}

void write(Object& object, Traffic traffic) {
  for (const Path path : {Path::Shared, Path::Copy, Path::Load, Path::Store}) {
    write(object[name_of(path)], path, traffic[path], /*has_unions=*/true);
  }
}

void write(std::ostream& out, const MainLoop& loop) {
  Object object(out);
  object["line"] << (loop.line == 0 ? "null" : std::to_string(loop.line));
  object["steps"] << loop.steps;
  object["barriers"] << loop.barriers;
  object["waits"] << loop.waits;
  object["bytes_in_flight"] << loop.bytes_in_flight;
  write(object, loop.traffic);
}

void write(std::ostream& out, const std::map<int, Traffic>& by_line) {
  Object lines(out);
  for (const auto& [line, traffic] : by_line) {
    Object object(lines[std::to_string(line)]);
    for (const auto& [path, requests] : traffic) {
      write(object[name_of(path)], path, requests, /*has_unions=*/false);
    }
  }
}

}  // namespace

void Footprint::add(const Footprint& other) {
  sectors += other.sectors;
  bytes += other.bytes;
}

void Requests::add(const Requests& other) {
  count += other.count;
  conflicts += other.conflicts;
  by_request.add(other.by_request);
  by_block.add(other.by_block);
}

void Counts::add(const Counts& other) {
  blocks += other.blocks;
  add_traffic(overall, other.overall);
  for (const auto& [line, traffic] : other.by_line) add_traffic(by_line[line], traffic);

  // A block that skips the loop which others run says nothing about it.
  const MainLoop& more = other.main_loop;
  if (more.line == 0 && main_loop.line != 0) return;
  if (more.line != 0 && main_loop.line == 0) main_loop = {.line = more.line};
  main_loop.line = std::min(main_loop.line, more.line);
  main_loop.steps = std::max(main_loop.steps, more.steps);
  main_loop.barriers = std::max(main_loop.barriers, more.barriers);
  main_loop.waits = std::max(main_loop.waits, more.waits);
  main_loop.bytes_in_flight = std::max(main_loop.bytes_in_flight, more.bytes_in_flight);
  add_traffic(main_loop.traffic, more.traffic);
}

void append_json(const std::string& path, const Kernel& kernel, Index grid, Index block,
                 const Counts& counts) {
  std::ostringstream line;
  {
    Object launch(line);
    launch["kernel"] << std::quoted(kernel.name);
    launch["source"] << std::quoted(kernel.source_path);
    write(launch["grid"], grid);
    write(launch["block"], block);
    launch["counted_blocks"] << counts.blocks;
    write(launch["main_loop"], counts.main_loop);
    write(launch["lines"], counts.by_line);
    Object overall(launch["overall"]);
    write(overall, counts.overall);
  }
  std::ofstream file(path, std::ios::app);
  if (!(file << line.str() + '\n' << std::flush)) {
    throw Failure{CUDA_ERROR_OPERATING_SYSTEM, "cannot write to '" + path + "', which KILN_EMU_COUNTS names"};
  }
}

}  // namespace emu
