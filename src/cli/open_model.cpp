#include "cli/open_model.h"

#include <charconv>
#include <map>

#include "cache/cache.h"
#include "cli/feeds.h"
#include "cli/progress_line.h"
#include "cli/value_option.h"
#include "driver/warn.h"
#include "onnx/importer.h"
#include "onnx/source.h"
#include "runtime/file.h"
#include "support/bytes.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace kiln::cli {
namespace {

/// One NAME=VALUE on the command line, whose value is sizes with a separator between them.
class SizeOption {
 public:
  SizeOption(std::string_view flag, std::string_view form, std::string_view text)
      : flag_(flag), form_(form), text_(text), equals_(text.rfind('=')) {
    if (equals_ == std::string_view::npos || equals_ == 0) reject();
  }

  std::string name() const { return std::string(text_.substr(0, equals_)); }

  /// A question mark is -1.
  std::vector<int64_t> sizes(std::string_view separator) const {
    std::vector<int64_t> sizes;
    for (std::string_view rest = text_.substr(equals_ + 1); !rest.empty();) {
      if (!sizes.empty()) {
        if (!rest.starts_with(separator)) reject();
        rest.remove_prefix(separator.size());
      }
      if (rest.starts_with('?')) {
        sizes.push_back(-1);
        rest.remove_prefix(1);
        continue;
      }
      const auto [end, error] = std::from_chars(rest.begin(), rest.end(), sizes.emplace_back());
      if (error != std::errc() || sizes.back() < 0) reject();
      rest = {end, rest.end()};
    }
    return sizes;
  }

  template <typename Value>
  void add_to(std::map<std::string, Value>& values, const Value& value) const {
    if (!values.emplace(name(), value).second) fail<UsageError>("{} is given twice for '{}'", flag_, name());
  }

  [[noreturn]] void reject() const { fail<UsageError>("{} {}: write it as {}", flag_, text_, form_); }

 private:
  std::string_view flag_;
  std::string_view form_;
  std::string_view text_;
  size_t equals_;
};

void add_state(const std::string& text, CompileOptions& options) {
  const size_t equals = text.find('=');
  if (text == "auto") {
    options.auto_state = true;
  } else if (equals == std::string::npos) {
    fail<UsageError>("--state {}: write it as auto, or as INPUT=OUTPUT", text);
  } else if (!options.state.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
    fail<UsageError>("--state is given twice for '{}'", text.substr(0, equals));
  }
}

void warn_on_a_clear_line(const std::string& warning) {
  wipe_progress_line();
  warn({}, warning);
}

Job load_job(const Arguments& arguments) {
  const CompileOptions options = parse_compile_options(arguments);
  const Model model = open_model(arguments);
  return {options, model, read_feeds(map(model.inputs(), &PortInfo::name), arguments)};
}

Job compile_job(const Arguments& arguments) {
  CompileOptions options = parse_compile_options(arguments);
  std::vector<std::string> inputs;
  if (!arguments.inputs.empty()) inputs = map(open_source(arguments)->outline().inputs, &DeclaredPort::name);
  std::erase_if(inputs, [&](const std::string& name) { return options.values.contains(name); });
  append(inputs, options.override);
  Feeds feeds = read_feeds(inputs, arguments);
  try {
    const Model model = compile_file(arguments, options);
    return {options, model, feeds};
  } catch (const NeedsInputsError&) {
    specialize(*open_source(arguments), options, feeds);
    const Model model = compile_file(arguments, options);
    return {options, model, feeds};
  }
}

}  // namespace

bool is_compiled(const std::filesystem::path& path) {
  return path.extension() == ".kiln" || runtime::starts_like_kiln_file(bytes_of(map_file(path)));
}

void reject_if_compiled(const Arguments& arguments) {
  if (is_compiled(arguments.file)) {
    fail("{}: this is a compiled model, not an ONNX file", arguments.file.string());
  }
}

CompileOptions parse_compile_options(const Arguments& arguments) {
  CompileOptions options{.tuning = arguments.tuning,
                         .warn = warn_on_a_clear_line,
                         .threads = arguments.threads,
                         .separate = {arguments.separate.begin(), arguments.separate.end()},
                         .override = {arguments.override.begin(), arguments.override.end()},
                         .seed = arguments.seed,
                         .last_position = {arguments.last_position.begin(), arguments.last_position.end()}};
  for (const std::string& text : arguments.state) add_state(text, options);
  if (arguments.target) options.target = *arguments.target;
  if (arguments.precision) options.precision = parse_precision(*arguments.precision);
  for (const std::string& text : arguments.shapes) {
    const SizeOption shape("--shape", "INPUT=1x3x224x224", text);
    shape.add_to(options.shapes, shape.sizes("x"));
  }
  for (const std::string& text : arguments.dims) {
    const SizeOption dim("--dim", "NAME=128, or as NAME=1..512 with the smaller end first", text);
    const std::vector<int64_t> ends = dim.sizes("..");
    if (ends.empty() || ends.size() > 2 || ends.front() < 0 || ends.front() > ends.back()) dim.reject();
    dim.add_to(options.dims, DimRange{ends.front(), ends.back()});
  }
  for (const std::string& text : arguments.values) {
    const auto [name, value] = parse_value_option(text);
    if (!options.values.emplace(name, value).second) {
      fail<UsageError>("--value is given twice for '{}'", name);
    }
  }
  return options;
}

void reject_sizes_if_compiled(const Arguments& arguments) {
  if ((!arguments.shapes.empty() || !arguments.dims.empty()) && is_compiled(arguments.file)) {
    fail<UsageError>("{} is already compiled, so --shape and --dim cannot change it",
                     arguments.file.string());
  }
}

SourcePtr open_source(const Arguments& arguments) {
  return arguments.program ? arguments.program : onnx::open(arguments.file);
}

Model compile_file(const Arguments& arguments, const CompileOptions& options) {
  return compile_through_cache(*open_source(arguments), options).model;
}

Model open_model(const Arguments& arguments) {
  const CompileOptions options = parse_compile_options(arguments);
  if (!is_compiled(arguments.file)) return compile_file(arguments, options);
  if (arguments.target || arguments.precision) {
    fail<UsageError>("{} is already compiled, so --target and --precision cannot change it",
                     arguments.file.string());
  }
  if (!options.values.empty()) {
    fail<UsageError>("{} is already compiled, so --value cannot change it", arguments.file.string());
  }
  if (!options.separate.empty() || !options.override.empty() || options.seed) {
    fail<UsageError>("{} is already compiled, so --separate, --override and --seed cannot change it",
                     arguments.file.string());
  }
  if (!arguments.state.empty() || !options.last_position.empty()) {
    fail<UsageError>("{} is already compiled, so --state and --last-position cannot change it",
                     arguments.file.string());
  }
  if (!options.tuning.empty()) {
    fail<UsageError>("{} is already compiled, so --tuning cannot change it", arguments.file.string());
  }
  return Model::load(arguments.file, options.threads);
}

Job read_job(const Arguments& arguments) {
  return is_compiled(arguments.file) ? load_job(arguments) : compile_job(arguments);
}

Job open_job(const Arguments& arguments) {
  Job job = read_job(arguments);
  try {
    job.model.prepare();
  } catch (const Error&) {
    rethrow_with_context(arguments.file.string());
  }
  return job;
}

}  // namespace kiln::cli
