#include "storage/io/folder_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "scratch_folder.h"

namespace walsift {
namespace {

TEST(FolderStore, ListsAndReadsRanges) {
  const ScratchFolder folder;
  for (const char* name : {"a/1", "a/2", "a/3/x"}) folder.put(name, "content");
  const Store store = open_folder_store(folder.path());
  const FolderContent content = store->list("a/", "a/1");
  EXPECT_THAT(content.objects, testing::ElementsAre(testing::FieldsAre("a/2", 7U, testing::_)));
  EXPECT_THAT(content.folders, testing::ElementsAre("a/3/"));
  EXPECT_EQ(read_all(*store->open("a/1", {2, 3}), 3), "nte");
  EXPECT_EQ(read_all(*store->open("a/1", {UINT64_MAX, 3}), 3), "");
  EXPECT_THROW(read_all(*store->open("a/1"), 6), Error);
  EXPECT_FALSE(store->stat("a/3"));
  EXPECT_THROW(store->open("a/4"), MissingFileError);
}

TEST(FolderStore, NoKeyLeadsOutOfIt) {
  const ScratchFolder folder;
  folder.put("inside/a", "");
  folder.put("outside", "");
  const Store store = open_folder_store(folder / "inside");
  for (const std::string& key : {std::string("../outside"), folder / "outside", std::string("a\0b", 3)}) {
    EXPECT_THAT([&] { store->open(key); }, testing::ThrowsMessage<Error>(testing::HasSubstr("leads out of")));
  }
}

}  // namespace
}  // namespace walsift
