#include "storage/archive/store_tree.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "scratch_folder.h"
#include "storage/io/folder_store.h"

namespace walsift {
namespace {

using testing::ElementsAre;

class StoreTreeTest : public testing::Test {
 protected:
  void put(SegmentName name) const {
    folder_.put("wal/" + name.text().substr(0, 16) + '/' + name.text(), "x");
  }

  // A segment that was not awaited before makes the tree list at once.
  bool refresh(StoreTree& tree, SegmentName awaited) const {
    return tree.refresh({folder_ / "wal/"}, awaited);
  }

  static std::vector<std::string> names_in(const StoreTree& tree) {
    std::vector<std::string> names;
    for (const auto& listing : tree.listings()) {
      for (const Listing::Entry& entry : listing->entries) names.emplace_back(listing->name_of(entry));
    }
    return names;
  }

  ScratchFolder folder_;
};

TEST_F(StoreTreeTest, FindsTheNextFolderAndANewTimeline) {
  put({1, 0, 0xFE});
  StoreTree tree(open_folder_store(folder_.path()), "", nullptr);
  EXPECT_FALSE(refresh(tree, {1, 0, 0xFE}));
  put({1, 0, 0xFF});
  put({1, 1, 0});
  EXPECT_TRUE(refresh(tree, {1, 0, 0xFF}));
  folder_.put("wal/00000002.history", "x");
  put({2, 0, 0xFF});
  EXPECT_TRUE(refresh(tree, {1, 1, 1}));
  // The old primary goes on, though the later timeline sorts after it.
  put({1, 1, 2});
  EXPECT_TRUE(refresh(tree, {1, 1, 2}));
  EXPECT_THAT(names_in(tree), ElementsAre("00000002.history", "0000000100000000000000FE",
                                          "0000000100000000000000FF", "000000010000000100000000",
                                          "000000010000000100000002", "0000000200000000000000FF"));
}

TEST_F(StoreTreeTest, ASegmentThatHasExpiredHasAllListedAgain) {
  for (const std::uint32_t high : {0U, 1U, 2U}) put({1, high, 5});
  StoreTree tree(open_folder_store(folder_.path()), "", nullptr);
  for (const char* group : {"wal/0000000100000000", "wal/0000000100000001"})
    std::filesystem::remove_all(folder_ / group);
  EXPECT_FALSE(refresh(tree, {1, 2, 6}));
  EXPECT_TRUE(refresh(tree, {1, 1, 5}));
  EXPECT_THAT(names_in(tree), ElementsAre("000000010000000200000005"));
}

}  // namespace
}  // namespace walsift
