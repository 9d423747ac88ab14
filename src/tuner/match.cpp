#include "tuner/match.h"

#include <nlohmann/json.hpp>

#include "frontend/source_files.h"
#include "onnx/source.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/os/write_file.h"

using Json = nlohmann::json;

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(Json& json, const std::optional<Value>& value) { json = value ? Json(*value) : Json(); }
  static void from_json(const Json& json, std::optional<Value>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.get<Value>());
  }
};

namespace kiln {
namespace {

Json as_binary(std::span<const std::byte> bytes) {
  const auto* const first = reinterpret_cast<const uint8_t*>(bytes.data());
  return Json::binary(std::vector(first, first + bytes.size()));
}

std::span<const std::byte> binary_of(const Json& json) { return std::as_bytes(std::span(json.get_binary())); }

}  // namespace

static void to_json(Json& json, const Array& array) {
  json = {{"dtype", array.dtype()}, {"shape", array.shape()}, {"bytes", as_binary(bytes_of(array))}};
}

static void from_json(const Json& json, Array& array) {
  array = Array(json.at("dtype").get<DType>(), json.at("shape").get<std::vector<int64_t>>());
  const auto bytes = binary_of(json.at("bytes"));
  KILN_ASSERT(bytes.size() == array.byte_size());
  std::ranges::copy(bytes, array.data());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DimRange, min, max)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CompileOptions, target, precision, shapes, dims, values, threads, separate,
                                   override, state, auto_state, last_position)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Question, name, options, taken)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, kind, label, questions, launches)

}  // namespace kiln

namespace kiln::tuner {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entrant, records, candidates)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Match, champion, challenger, launch_turns, whole_turns, time_limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Showing, subjects, launch_costs, whole_costs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, reason, culprit, is_champions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Result, champion, challenger, failure, warnings, turn_seconds)

namespace {

namespace fs = std::filesystem;

std::string to_message(const Json& json) {
  std::string message;
  Json::to_cbor(json, message);
  return message;
}

}  // namespace

std::vector<double> Showing::costs_of(const std::string& subject) const {
  return map(launch_costs, [&](const std::vector<double>& costs) {
    double sum = 0;
    for (const size_t launch : subjects.at(subject).launches) sum += costs.at(launch);
    return sum;
  });
}

std::vector<double> Showing::total_costs() const {
  return map(launch_costs,
             [](const auto& costs) { return std::accumulate(costs.begin(), costs.end(), 0.0); });
}

std::string encode(const Match& match) { return to_message(match); }
std::string encode(const Result& result) { return to_message(result); }

Match decode_match(std::string_view message) { return Json::from_cbor(message).get<Match>(); }
Result decode_result(std::string_view message) { return Json::from_cbor(message).get<Result>(); }

std::string encode(const Job& job) {
  const SourceFiles watched(*job.source);
  const std::vector<Source::File> files = job.source->files();
  if (files.empty()) {
    fail("only an ONNX model can be tuned on other machines, and not a tensor program or a built graph");
  }
  Json json = {{"options", job.options}, {"inputs", job.inputs}, {"model", files[0].name}};
  for (const auto& [name, bytes] : files) json["files"][name] = as_binary(bytes_of(bytes));
  watched.check_unchanged();
  return to_message(json);
}

Job decode_job(std::string_view message, const fs::path& folder) {
  const Json json = Json::from_cbor(message);
  for (const auto& [name, contents] : json.at("files").items()) {
    const fs::path relative = fs::path(name).lexically_normal();
    KILN_ASSERT(relative.is_relative() && *relative.begin() != "..");
    fs::create_directories((folder / relative).parent_path());
    write_file(folder / relative, {binary_of(contents)}, Sync::No);
  }
  return {.source = onnx::open(folder / json.at("model").get<std::string>()),
          .options = json.at("options").get<CompileOptions>(),
          .inputs = json.at("inputs").get<Feeds>()};
}

}  // namespace kiln::tuner
