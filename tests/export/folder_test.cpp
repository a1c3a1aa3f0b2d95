#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "base/utf8.h"
#include "sink/export/manifest_reader.h"
#include "sink/export/manifest_writer.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

namespace fs = std::filesystem;

TEST(Names, AnyBytesGiveOneVisibleFileName) {
  std::mt19937 random(1);
  const std::array<std::string_view, 9> pieces = {".", "/", "\\", "\n", "a", "ż", "\xC5", "\xFF", "🐘"};
  for (int round = 0; round < 2000; ++round) {
    std::string table;
    for (std::size_t count = random() % 64; count > 0; --count) table += pieces.at(random() % pieces.size());
    const std::string name = wanted_name(round % 2 == 0 ? "public" : "..", table);
    ASSERT_TRUE(is_file_name(name) && is_valid_utf8(name) && name.size() <= 150) << name;
    ASSERT_EQ(name.find('\n'), std::string::npos);
  }
}

// Writes three checkpoints of one batch each, and ends as a killed process would.
class Journal : public testing::Test {
 protected:
  void SetUp() override {
    std::string path = testing::TempDir() + "walsift-XXXXXX";
    folder_ = Folder(::mkdtemp(path.data()));
    ManifestWriter writer(folder_);
    for (std::uint64_t number = 1; number <= 3; ++number) {
      File::create(folder_.staged(number));
      const ResumePoint point{.next = Lsn{100 * number}, .timeline = 1};
      writer.commit({.settings = ExportSettings{}, .entries = {entry(number)}}, &point);
    }
  }
  void TearDown() override { fs::remove_all(folder_.path()); }

  static Entry entry(std::uint64_t number) {
    return {.number = number, .folder = "t", .action = BatchFile{batch_file_name(number, ".parquet")}};
  }
  const Folder& folder() const { return folder_; }

 private:
  Folder folder_{""};
};

TEST_F(Journal, CutAnywhereGivesItsWholeLines) {
  const std::string whole = read_file(folder().journal());
  for (std::size_t size = whole.size() + 1; size-- > 0;) {
    fs::resize_file(folder().journal(), size);
    const auto checkpoints = 1 + static_cast<std::uint64_t>(std::ranges::count(whole.substr(0, size), '\n'));
    ManifestReader reader(folder());
    ASSERT_EQ(reader.manifest().last_number(), checkpoints);
    ASSERT_EQ(reader.manifest().position.next.value, 100 * checkpoints);
    size -= std::min<std::size_t>(size, whole[size] == '\n' || size == whole.size() ? 0 : 10);
  }
}

TEST_F(Journal, TheNextWriterPublishesListedBatchesAndRemovesOthers) {
  fs::rename(folder().batch(entry(3)), folder().staged(3));
  File::create(folder().staged(4));
  File::create(folder().draft(1));
  std::ofstream(folder().journal(), std::ios::app) << R"({"checkpoint":4,"entr)";

  const ManifestWriter writer(folder());
  EXPECT_EQ(writer.manifest().last_number(), 3);
  EXPECT_TRUE(fs::exists(folder().batch(entry(3))));
  EXPECT_TRUE(fs::is_empty(folder().staging()));
  EXPECT_FALSE(fs::exists(folder().journal()));
}

TEST_F(Journal, AMissingLineIsAnError) {
  const std::string whole = read_file(folder().journal());
  std::ofstream(folder().journal()) << whole.substr(whole.find('\n') + 1);
  EXPECT_THAT([&] { ManifestReader{folder()}; },
              testing::ThrowsMessage<Error>(testing::HasSubstr("checkpoint 2 is missing")));
}

}  // namespace
}  // namespace walsift
