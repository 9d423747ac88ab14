#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace kiln {

/// A library that the system's loader has opened, or the reason why it could not. The library stays open
/// until `close`, whatever becomes of this object, so that the addresses in it last.
class SharedLibrary {
 public:
  /// When the functions that the library itself calls are looked up.
  enum class Binding : uint8_t { Now, OnFirstCall };

  /// `name` is a path, or a file name for the loader to search for.
  static SharedLibrary open(const std::string& name, Binding binding = Binding::Now);

  /// Opens a copy of the bytes of a library, which touches no disk.
  static SharedLibrary from_memory(std::span<const std::byte> bytes);

  /// The program, with all that is linked to it or preloaded.
  static SharedLibrary whole_program();

  bool is_open() const { return failure_.empty(); }
  const std::string& failure() const { return failure_; }

  /// The address of a symbol in it, or in a library that it depends on. Null if there is none.
  void* find(const char* symbol) const;

  void close();

 private:
  /// Takes what the loader has just returned.
  static SharedLibrary opened(void* handle);
  static SharedLibrary failed(std::string reason);

  SharedLibrary() = default;

  void* handle_ = nullptr;
  std::string failure_;
};

/// Whether anything in this process has opened the library. Asking does not load it.
bool is_library_loaded(const char* name);

/// The file of the program or the library that holds `address`.
std::optional<std::filesystem::path> file_loaded_at(const void* address);

}  // namespace kiln
