#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "support/bytes.h"
#include "support/mapped_file.h"
#include "support/os/input_file.h"
#include "support/os/write_file.h"
#include "support/scope_exit.h"
#include "tests/support/helpers.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

using MapFile = FolderTest;
using ReadFile = FolderTest;
using WriteFile = FolderTest;

TEST_F(MapFile, GivesTheBytesForAsLongAsAnySliceLives) {
  const Array slice = byte_slice(map_file(put("a", "kiln-fired")), 5, 5);
  fs::remove(folder / "a");
  EXPECT_EQ(text_of(bytes_of(slice)), "fired");
}

TEST_F(MapFile, TakesAnEmptyFile) { EXPECT_EQ(map_file(put("a", "")).byte_size(), 0); }

TEST_F(MapFile, NamesThePathAndTheReason) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { map_file(folder / "absent"); }, FailsWith("absent: cannot read the file: No such file"));
  EXPECT_THAT([&] { map_file(folder); }, FailsWith("it is a directory"));
  EXPECT_THAT([&] { map_file(folder / "pipe"); }, FailsWith("it is not a regular file"));
}

TEST_F(ReadFile, KeepsTheBytesThroughLaterWrites) {
  const Array bytes = read_file(put("a", "old bytes"));
  put("a", "new");
  EXPECT_EQ(text_of(bytes_of(bytes)), "old bytes");
}

TEST_F(ReadFile, GivesPartsFromAnyOffset) {
  const InputFile file(put("a", std::string(70'000, '-') + "kiln-fired"));
  EXPECT_EQ(text_of(bytes_of(file.read(70'005, 4))), "fire");
  EXPECT_EQ(text_of(bytes_of(file.map(70'005, 4))), "fire");
  put("a", "short");
  EXPECT_THAT([&] { file.read(0, 10); }, FailsWith("truncated while it was being read"));
}

TEST_F(WriteFile, JoinsItsPartsAndLeavesNothingElse) {
  write_file(folder / "a", {bytes_of("one"), bytes_of(""), bytes_of("two")});
  EXPECT_EQ(get("a"), "onetwo");
  EXPECT_EQ(count_files(), 1);
}

TEST_F(WriteFile, LeavesAMappingOfTheOldFileAlone) {
  const Array old = map_file(put("a", "old"));
  write_file(folder / "a", {bytes_of("new")});
  EXPECT_EQ(text_of(bytes_of(old)), "old");
  EXPECT_EQ(get("a"), "new");
}

TEST_F(WriteFile, KeepsALinkAndThePermissions) {
  const auto owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(put("a", "old"), owner_only);
  fs::create_symlink("a", folder / "link");
  write_file(folder / "link", {bytes_of("new")});
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(get("a"), "new");
  EXPECT_EQ(fs::status(folder / "a").permissions(), owner_only);
}

TEST_F(WriteFile, KeepsTheOldFileWhenThereIsNoRoom) {
  put("a", "old");
  {
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit tight{.rlim_cur = 1 << 20, .rlim_max = usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    const ScopeExit restore([&] {
      setrlimit(RLIMIT_FSIZE, &usual);
      std::signal(SIGXFSZ, handler);
    });
    const std::string large(2 << 20, 'x');
    EXPECT_THAT([&] { write_file(folder / "a", {bytes_of(large)}); }, FailsWith("File too large"));
  }
  EXPECT_EQ(get("a"), "old");
  EXPECT_EQ(count_files(), 1);
}

TEST_F(WriteFile, ReplacesOnlyRegularFiles) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { write_file(folder / "pipe", {}); }, FailsWith("it is not a regular file"));
  EXPECT_THAT([&] { write_file(folder, {}); }, FailsWith("it is a directory"));
  EXPECT_THAT([&] { write_file(folder / "absent/a", {}); }, FailsWith("absent/a: cannot write the file"));
}

}  // namespace
}  // namespace kiln::test
