#include "storage/cache/segment_cache.h"

#include <gtest/gtest.h>

#include <thread>

#include "storage/scratch_folder.h"

namespace walsift {
namespace {

namespace fs = std::filesystem;

TEST(SegmentCache, OnlyALastingEntryReachesTheNextRun) {
  const ScratchFolder home;
  SegmentCache first(home / "new/folder");
  first.keep({"lasting"}, "one");
  first.keep({.text = "passing", .lasting = false}, "two");
  EXPECT_EQ(*first.find({.text = "passing", .lasting = false}), "two");

  SegmentCache second(home / "new/folder");
  EXPECT_EQ(*second.find({"lasting"}), "one");
  EXPECT_EQ(second.find({"passing"}), nullptr);
  for (const auto& file : fs::recursive_directory_iterator(home.path()))
    EXPECT_EQ(file.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << file.path();
}

TEST(SegmentCache, MemoryKeepsWhatWasUsedLast) {
  SegmentCache cache("", {.memory = 25'000});
  for (const char* key : {"a", "b"}) cache.keep({key}, std::string(10'000, *key));
  EXPECT_NE(cache.find({"a"}), nullptr);
  cache.keep({"c"}, std::string(10'000, 'c'));
  EXPECT_NE(cache.find({"a"}), nullptr);
  EXPECT_EQ(cache.find({"b"}), nullptr);
}

TEST(SegmentCache, TheFolderStaysWithinItsLimitAcrossRuns) {
  const ScratchFolder folder;
  folder.put("notes.txt", "mine");
  const CacheLimits limits{.memory = 0, .disk = 400'000};
  for (int run = 0; run < 200; ++run) {
    SegmentCache cache(folder.path(), limits);
    cache.keep({std::to_string(run)}, std::string(8000, 'x'));
    EXPECT_NE(cache.find({std::to_string(run)}), nullptr);
    std::uint64_t size = 0;
    for (const auto& file : fs::directory_iterator(folder.path())) size += file.file_size();
    ASSERT_LE(size, limits.disk);
    ASSERT_GE(size, std::min<std::uint64_t>(run * 8000, limits.disk / 2));
  }
  EXPECT_TRUE(fs::exists(folder / "notes.txt"));
}

TEST(SegmentCache, RunsThatWriteAtOnceSeeOnlyWholeEntries) {
  const ScratchFolder folder;
  const auto run = [&](char letter) {
    SegmentCache cache(folder.path(), {.memory = 0});
    for (int i = 0; i < 100; ++i) {
      cache.keep({"key"}, std::string(50'000, letter));
      const SegmentCache::Content found = cache.find({"key"});
      ASSERT_NE(found, nullptr);
      EXPECT_TRUE(*found == std::string(50'000, found->front()));
    }
  };
  const std::jthread one(run, 'a'), other(run, 'b');
}

}  // namespace
}  // namespace walsift
