#pragma once

#include <filesystem>

#include "cli/commands.h"
#include "cli/sizes_run.h"
#include "frontend/source.h"

namespace kiln::cli {

/// Whether a file is meant as a .kiln file, by its name or by its first bytes.
bool is_compiled(const std::filesystem::path& path);

/// For commands that work on the ONNX file itself.
void reject_if_compiled(const Arguments& arguments);

CompileOptions parse_compile_options(const Arguments& arguments);

/// For commands that invent no inputs, where --shape and --dim mean something only to the compiler.
void reject_sizes_if_compiled(const Arguments& arguments);

/// The model file, as its front end has it.
SourcePtr open_source(const Arguments& arguments);

Model compile_file(const Arguments& arguments, const CompileOptions& options);

/// Compiles the model file, or loads a .kiln file. The result may be for another machine.
Model open_model(const Arguments& arguments);

/// A model, and the arrays that --input names.
struct Job {
  CompileOptions options;
  Model model;
  Feeds feeds;
  /// Once `with_invented_feeds` has completed the feeds.
  SizesRun sizes;
};

/// An ONNX file is specialised on any of those arrays that decides a shape, which then is no feed.
Job read_job(const Arguments& arguments);

/// The same, with the model's code loaded.
Job open_job(const Arguments& arguments);

}  // namespace kiln::cli
