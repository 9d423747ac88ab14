#include "cli/sizes_run.h"

#include "cli/report.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln::cli {
namespace {

/// In quotes if a shell would take it apart.
std::string as_shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view("_-.=:/"), c);
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::optional<std::string_view> reason_for(ChosenDims::Halving halving) {
  switch (halving) {
    case ChosenDims::Halving::None: return std::nullopt;
    case ChosenDims::Halving::Refused: return "the model refused larger ones";
    case ChosenDims::Halving::TooMuchWork: return "the interpreter is slow";
  }
  KILN_UNREACHABLE();
}

}  // namespace

std::vector<std::string> SizesRun::describe_inputs(const Model& model) const {
  return map(model.inputs(), [&](const PortInfo& input) {
    const std::vector<int64_t>& shape = input_shapes.at(input.name);
    return to_string(PortInfo{input.name, input.dtype, {shape.begin(), shape.end()}});
  });
}

std::string SizesRun::to_text(const Model& model) const {
  std::string text;
  for (const std::string& input : describe_inputs(model)) text += wrapped("input    ", {input});
  if (!chosen.values.empty()) {
    const auto flags = map(chosen.values, [](const auto& dim) {
      return "--dim " + as_shell_word(fmt::format("{}={}", dim.first, dim.second));
    });
    text += wrapped("chose    ", flags);
    if (const auto reason = reason_for(chosen.halving)) {
      text += fmt::format("         These are smaller than usual, since {}.\n", *reason);
    }
    text += "         For other sizes, change those options, or give --input.\n";
  }
  return text.empty() ? text : text + '\n';
}

Json SizesRun::to_json(const Model& model) const {
  Json json = {{"inputs", Json::object()}, {"chosen_dims", chosen.values}, {"halved_because", nullptr}};
  if (const auto reason = reason_for(chosen.halving)) json["halved_because"] = *reason;
  for (const PortInfo& input : model.inputs()) json["inputs"][input.name] = input_shapes.at(input.name);
  return json;
}

}  // namespace kiln::cli
