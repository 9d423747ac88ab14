#include "measure/pack.h"

#include "support/bytes.h"
#include "support/compare.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/json.h"
#include "support/npy.h"
#include "support/os/input_file.h"
#include "support/os/write_file.h"

namespace kiln::measure {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIndexFile = "results.json";

/// A tensor's name may hold anything, so the files are numbered, in the model's order.
std::string file_name(std::string_view kind, size_t position) {
  return fmt::format("{}_{}.npy", kind, position);
}

void check_types(const Feeds& arrays) {
  for (const auto& [name, array] : arrays) {
    if (is_emulated(array.dtype()) && size_of(array.dtype()) == 1) {
      fail("'{}' is {}, which an .npy file cannot name", name, to_string(array.dtype()));
    }
  }
}

/// Returns the file of each name.
Json write_arrays(const fs::path& folder, std::string_view kind, const std::vector<PortInfo>& ports,
                  const Feeds& arrays) {
  Json files = Json::object();
  for (size_t position = 0; const PortInfo& port : ports) {
    if (files.contains(port.name)) continue;  // A model may list one output twice.
    const Array& array = arrays.at(port.name);
    const std::string file = file_name(kind, position++);
    write_file(folder / file, {bytes_of(npy_header(array)), bytes_of(array)});
    files[port.name] = file;
  }
  return files;
}

Feeds read_arrays(const fs::path& folder, const Json& files) {
  Feeds arrays;
  for (const auto& [name, file] : files.get<std::map<std::string, std::string>>()) {
    const Array bytes = read_file(folder / file);
    try {
      arrays.emplace(name, parse_npy(bytes));
    } catch (const Error&) {
      rethrow_with_context((folder / file).string());
    }
  }
  return arrays;
}

}  // namespace

std::vector<fs::path> files_of_pack(const fs::path& folder, const SavedResults& results) {
  std::vector<fs::path> files = {folder / kPackedModel, folder / kIndexFile};
  for (size_t i = 0; i < results.inputs.size(); ++i) files.push_back(folder / file_name("input", i));
  for (size_t i = 0; i < results.outputs.size(); ++i) files.push_back(folder / file_name("output", i));
  return files;
}

void write_pack(const fs::path& folder, const Model& model, const SavedResults& results) {
  check_types(results.inputs);
  check_types(results.outputs);
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder {}: {}", folder.string(), error.message());
  model.save(folder / kPackedModel);
  const Json index = {{"tolerance", results.tolerance},
                      {"inputs", write_arrays(folder, "input", model.inputs(), results.inputs)},
                      {"outputs", write_arrays(folder, "output", model.outputs(), results.outputs)}};
  write_file(folder / kIndexFile, {bytes_of(to_text(index))});
}

SavedResults read_results(const fs::path& folder) {
  const Array text = read_file(folder / kIndexFile);
  try {
    const Json index = Json::parse(text_of(bytes_of(text)));
    return {read_arrays(folder, index.at("inputs")), read_arrays(folder, index.at("outputs")),
            index.at("tolerance").get<double>()};
  } catch (const Json::exception& error) {
    fail("{}: this is not what 'kiln pack' writes: {}", (folder / kIndexFile).string(), error.what());
  }
}

std::vector<std::string> find_mismatches(const Model& model, const std::vector<Array>& outputs,
                                         const SavedResults& saved) {
  const std::vector<std::string> names = map(model.outputs(), &PortInfo::name);
  std::vector<std::string> lines;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto expected = saved.outputs.find(names[i]);
    const std::optional<std::string> difference =
        expected == saved.outputs.end()
            ? "no result is saved for it"
            : compare(outputs[i], expected->second, saved.tolerance, TwoNaNs::Differ);
    if (difference) lines.push_back(fmt::format("'{}': {}", names[i], *difference));
  }
  for (const auto& [name, array] : saved.outputs) {
    if (!contains(names, name)) lines.push_back(fmt::format("'{}': the model has no such output", name));
  }
  return lines;
}

}  // namespace kiln::measure
