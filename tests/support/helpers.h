#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "support/error.h"

namespace kiln::test {

/// Matches a function that throws an Error with `text` in its message.
inline auto FailsWith(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

/// A fixture with an empty folder of its own.
class FolderTest : public testing::Test {
 protected:
  FolderTest() {
    std::string name = testing::TempDir() + "kiln-test-XXXXXX";
    KILN_ASSERT(mkdtemp(name.data()) != nullptr);
    folder = name;
  }
  ~FolderTest() override { std::filesystem::remove_all(folder); }

  std::filesystem::path put(const std::filesystem::path& name, std::string_view contents) const {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name, std::ios::binary) << contents;
    return folder / name;
  }

  std::string get(const std::filesystem::path& name) const {
    std::ifstream file(folder / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::ptrdiff_t count_files() const {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }

  std::filesystem::path folder;
};

}  // namespace kiln::test
