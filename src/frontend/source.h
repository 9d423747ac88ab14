#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/outline.h"
#include "graph/graph.h"
#include "kiln/compile.h"
#include "support/text.h"

namespace kiln {

/// A model as a front end has it: an ONNX file, a `GraphBuilder` or a tensor program. This is all that the
/// driver, the cache, the checker and the tuner know of a front end, so a new one is just another subclass.
///
/// They take a source, and not a finished graph, because a cache hit should not pay for an import, and
/// because a model may have to be imported again for other shapes or values of its inputs.
class Source {
 public:
  /// Where the model is kept.
  enum class Residence : uint8_t {
    /// Its weights came in memory, perhaps decrypted, and must not reach the disk.
    Memory,
    /// In files, which are read when they are needed.
    Files,
    /// In a copy of such files.
    Snapshot,
  };
  struct File {
    /// From the model's folder.
    std::filesystem::path name;
    Array bytes;
  };

  virtual ~Source() = default;

  /// The model before any pass. Its constants may be views of the source. `outputs`, if there are any, are
  /// values of the outline that take the place of the model's own.
  virtual Graph to_graph(const CompileOptions& options, const std::vector<std::string>& outputs) const = 0;
  /// A program that its author schedules is one kernel, and has no graph.
  virtual std::optional<Schedule> as_one_kernel(const CompileOptions& /*options*/) const {
    return std::nullopt;
  }
  /// Empty if the front end has no nodes of its own.
  virtual Outline outline() const { return {}; }

  virtual Residence residence() const { return Residence::Memory; }
  /// Where its files are, or were.
  virtual std::vector<std::filesystem::path> paths() const { return {}; }
  /// Files that hold all of the model, the main one first. None if it has no such form.
  virtual std::vector<File> files() const { return {}; }
};

using SourcePtr = std::shared_ptr<const Source>;

/// What must be known of a model's inputs before it can be imported. Each is a list of their names.
struct Needs {
  std::vector<std::string> values;
  std::vector<std::string> shapes;
  std::vector<std::string> ranks;
};

/// Thrown by an import that could succeed if it knew more of the inputs. See `specialize`.
class [[gnu::visibility("default")]] NeedsInputsError : public Error {
 public:
  NeedsInputsError(const std::string& message, Needs needs)
      : Error(printable(message, Newlines::Keep)), needs_(std::make_shared<const Needs>(std::move(needs))) {}

  const Needs& needs() const { return *needs_; }

 private:
  /// Shared, since an exception must be copied without fail.
  std::shared_ptr<const Needs> needs_;
};

/// Imports the model again and again, and each time copies the rank, shape or value that it asks for from the
/// feeds into the options. A feed whose value is compiled in is removed from `feeds`.
void specialize(const Source& source, CompileOptions& options, Feeds& feeds);

/// For a front end whose tensors have their shapes already. `kind` is what it calls its models.
void reject_input_options(const CompileOptions& options, std::string_view kind);

}  // namespace kiln
