#include <algorithm>
#include <set>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/feeds.h"
#include "cli/npz.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "cli/timing.h"
#include "ir/scalar.h"
#include "onnx/source.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/json.h"
#include "support/npy.h"
#include "support/os/write_file.h"

namespace kiln::cli {
namespace {

constexpr int64_t kValuesShown = 6;

Json element(const Array& array, int64_t i) {
  const DType dtype = array.dtype();
  const Scalar value = read_scalar(dtype, array.data() + i * size_of(dtype));
  if (dtype == DType::Bool) return value.bits != 0;
  if (is_float(dtype)) return value.real();
  return is_signed(dtype) ? Json(value.bits) : Json(static_cast<uint64_t>(value.bits));
}

std::string first_values(const Array& array) {
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(array.size(), kValuesShown); ++i) {
    const Json value = element(array, i);
    values.push_back(value.is_number_float() ? fmt::format("{:.5g}", value.get<double>()) : value.dump());
  }
  if (array.size() > kValuesShown) values.emplace_back("...");
  return fmt::format("{}", fmt::join(values, " "));
}

std::string text_report(const std::vector<NamedArray>& outputs) {
  Table table("<<<");
  for (const auto& [name, array] : outputs) {
    table.add_row({name, fmt::format("{}[{}]", to_string(array.dtype()), fmt::join(array.shape(), ", ")),
                   first_values(array)});
  }
  return table.to_string();
}

std::string json_report(const std::vector<NamedArray>& outputs, bool with_values) {
  Json list = Json::array();
  for (const auto& [name, array] : outputs) {
    Json output = {{"name", name}, {"dtype", to_string(array.dtype())}, {"shape", array.shape()}};
    if (with_values) {
      Json& values = output["values"] = Json::array();
      for (int64_t i = 0; i < array.size(); ++i) values.push_back(element(array, i));
    }
    list.push_back(std::move(output));
  }
  return to_text({{"outputs", std::move(list)}});
}

size_t count_outputs(const std::filesystem::path& model) {
  if (is_compiled(model)) return Model::load_shared(model).outputs().size();
  const auto names = map(onnx::open(model)->outline().outputs, &DeclaredPort::name);
  return std::set(names.begin(), names.end()).size();
}

/// The extension chooses the format, so one that is unknown asks for what Kiln cannot write.
void check_output(const Arguments& arguments) {
  const std::filesystem::path extension = arguments.output.extension();
  check_is_not_read(arguments, arguments.output);
  if (!extension.empty() && extension != ".npz" && extension != ".npy") {
    fail<UsageError>(
        "{}: outputs cannot be written as {}\n  hint: end the name in .npz or .npy, or print them with "
        "--json",
        arguments.output.string(), extension.string());
  }
  check_writable(arguments.output);
  if (extension != ".npy") return;
  if (const size_t count = count_outputs(arguments.file); count != 1) {
    fail<UsageError>("the model has {} outputs and an .npy file holds one; write an .npz file", count);
  }
}

void save(const std::filesystem::path& path, const std::vector<NamedArray>& outputs) {
  if (path.extension() != ".npy") return write_file(path, {bytes_of(make_npz(outputs))});
  write_file(path, {bytes_of(npy_header(outputs[0].array)), bytes_of(outputs[0].array)});
}

}  // namespace

std::string run_command(const Arguments& arguments) {
  reject_sizes_if_compiled(arguments);
  const bool saving = !arguments.output.empty();
  if (saving) check_output(arguments);
  const Job job = open_job(arguments);
  const Model& model = job.model;
  std::vector<Array> arrays;
  repeat(arguments.runs.value_or(1), [&] { arrays = model.run(job.feeds); });
  std::vector<NamedArray> outputs;
  outputs.reserve(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) outputs.push_back({model.outputs()[i].name, arrays[i]});

  if (saving) save(arguments.output, outputs);
  return arguments.json ? json_report(outputs, !saving) : text_report(outputs);
}

}  // namespace kiln::cli
