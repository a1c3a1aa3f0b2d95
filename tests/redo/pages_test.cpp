#include <gmock/gmock.h>

#include <map>
#include <random>

#include "base/error.h"
#include "redo/pages/page_store.h"

namespace walsift {
namespace {

using namespace std::string_literals;
using Tuples = std::map<std::uint16_t, std::string>;

// One column and no nulls.
std::string tuple_of(const std::string& values) { return "\1\0\0\0\x18\0"s + values; }

Tuples tuples_in(const HeapPage& page) {
  Tuples tuples;
  for (std::uint16_t offset = 1; offset <= page.last_offset(); ++offset) {
    if (page.tuple(offset)) tuples[offset] = as_text(page.tuple(offset).logged());
  }
  return tuples;
}

TEST(PageFrames, GivesNoByteTwiceAndUsesSmallPiecesAgainForLargeOnes) {
  constexpr std::size_t kHeld = 2 << 20;
  std::mt19937 random(1);
  PageFrames frames(kHeld);
  std::vector<std::span<std::uint8_t>> pieces;
  std::size_t held = 0;
  const auto mark_of = [](Bytes piece) {
    return std::uint8_t(reinterpret_cast<std::uintptr_t>(piece.data()) % 251);
  };
  const auto release_one = [&] {
    std::swap(pieces[random() % pieces.size()], pieces.back());
    const std::span<std::uint8_t> piece = pieces.back();
    EXPECT_EQ(std::ranges::count(piece, mark_of(piece)), std::ssize(piece));
    frames.release(piece);
    held -= piece.size();
    pieces.pop_back();
  };
  for (const std::size_t most : {100, 500, 2000, 9000, 20'000, 300}) {
    for (std::size_t given = 0; given < 2 * kHeld; given += pieces.back().size()) {
      while (held > kHeld) release_one();
      const std::size_t size = 1 + random() % most;
      pieces.push_back(frames.allocate(size));
      ASSERT_GE(pieces.back().size(), size);
      std::ranges::fill(pieces.back(), mark_of(pieces.back()));
      held += pieces.back().size();
    }
    EXPECT_LT(frames.slab_memory(), kHeld * 3 / 2) << most;
    while (!pieces.empty()) release_one();
  }
}

TEST(HeapPage, AnUpdateInPlaceKeepsTheHeaderAndTheSize) {
  PageFrames frames(0);
  HeapPage page(frames);
  page.put(3, Xid{7}, to_bytes(tuple_of("abcd")));
  page.overwrite_values(3, to_bytes("wxyz"));
  EXPECT_EQ(tuples_in(page), (Tuples{{3, tuple_of("wxyz")}}));
  EXPECT_EQ(page.tuple(3).xmin(), Xid{7});
  EXPECT_THROW(page.overwrite_values(3, to_bytes("longer")), Error);
}

TEST(HeapPage, ADeleterReplacesALocker) {
  std::string locked = tuple_of("a");
  locked[2] = static_cast<char>(DiskTuple::kXmaxLockOnly | DiskTuple::kXmaxExclusiveLock);
  PageFrames frames(0);
  HeapPage page(frames);
  page.put(1, Xid{7}, to_bytes(locked));
  EXPECT_FALSE(page.tuple(1).has_deleter());
  page.set_deleter(1, Xid{9});
  EXPECT_TRUE(page.tuple(1).has_deleter());
  EXPECT_EQ(page.tuple(1).xmax(), Xid{9});
}

TEST(HeapPage, RefusesWhatNoPageCanHold) {
  PageFrames frames(0);
  HeapPage page(frames);
  EXPECT_THROW(page.put(0, Xid{7}, to_bytes(tuple_of("a"))), Error);
  EXPECT_THROW(page.put(3000, Xid{7}, to_bytes(tuple_of("a"))), Error);
  EXPECT_THROW(page.put(1, Xid{7}, to_bytes(tuple_of(std::string(kBlockSize, 'a')))), Error);
  EXPECT_THROW(page.put(1, Xid{7}, to_bytes("a")), Error);
}

TEST(PageStore, HoldsWhatAMapWouldWhateverItsBudget) {
  for (const std::size_t budget : {0UL, 40'000UL, 1UL << 30}) {
    std::mt19937 random(1);
    PageStore store(budget);
    std::map<std::pair<LocalFile, std::uint32_t>, std::pair<Lsn, Tuples>> model;
    for (Lsn lsn{1000}; lsn.value < 9000; ++lsn.value) {
      const LocalFile file{.number = static_cast<Oid>(random() % 3)};
      const std::uint32_t block = random() % 12;
      const HeapPage* const found = store.find(file, block);
      ASSERT_EQ(found != nullptr, model.contains({file, block}));
      auto& [changed, tuples] = model[{file, block}];
      ASSERT_EQ(found != nullptr ? tuples_in(*found) : Tuples{}, tuples);

      changed = lsn;
      HeapPage& page = store.change(store.file(file), block, lsn);
      const std::uint16_t offset = 1 + random() % 20;
      if (random() % 4 == 0) {
        tuples.erase(offset);
        page.erase(offset);
      } else {
        tuples[offset] = tuple_of(std::string(random() % 300, 'x') + lsn.text());
        page.put(offset, Xid{7}, to_bytes(tuples[offset]));
      }
      store.trim();

      if (random() % 900 == 0) {
        store.forget(file);
        std::erase_if(model, [&](const auto& entry) { return entry.first.first == file; });
      } else if (random() % 400 == 0) {
        const Lsn redo{lsn.value - 40};
        const auto stale = std::erase_if(model, [&](const auto& entry) { return entry.second.first < redo; });
        ASSERT_EQ(store.forget_unchanged_since(redo), stale != 0);
      }
    }
  }
}

TEST(PageStore, KeepsItsIndexWithinTheBudgetToo) {
  constexpr std::size_t kBudget = 256 << 10;
  constexpr std::uint32_t kPages = 20'011;
  const LocalFile kept{.number = Oid{1}}, dropped{.number = Oid{2}};
  PageStore store(kBudget);
  for (std::uint32_t i = 0; i < kPages; ++i) {
    const std::uint32_t block = i < kPages / 2 ? i : kPages / 2 + i * 7919 % (kPages - kPages / 2);
    HeapPage& page = store.change(store.file(block % 5 == 0 ? dropped : kept), block, Lsn{block});
    page.put(1, Xid{7}, to_bytes(tuple_of(std::to_string(block))));
    store.trim();
    ASSERT_LE(store.memory(), kBudget);
  }
  store.forget(dropped);
  EXPECT_TRUE(store.forget_unchanged_since(Lsn{3000}));
  for (std::uint32_t block = 0; block < kPages; ++block) {
    const HeapPage* const page = store.find(block % 5 == 0 ? dropped : kept, block);
    ASSERT_EQ(page != nullptr, block % 5 != 0 && block >= 3000) << block;
    if (page != nullptr) {
      ASSERT_EQ(tuples_in(*page), (Tuples{{1, tuple_of(std::to_string(block))}}));
    }
    store.trim();
  }
}

TEST(DiskPage, RefusesALinePointerThatLeavesThePage) {
  std::vector<std::uint8_t> bytes(kBlockSize);
  store<std::uint16_t>(&bytes[12], DiskPage::kHeaderSize + 4);
  store<std::uint16_t>(&bytes[16], kBlockSize);
  store<std::uint32_t>(&bytes[DiskPage::kHeaderSize], 8160U | 1U << 15 | 32U << 17);
  EXPECT_EQ(DiskPage(bytes).tuple(1).bytes().size(), 32U);
  store<std::uint32_t>(&bytes[DiskPage::kHeaderSize], 8160U | 1U << 15 | 33U << 17);
  EXPECT_THROW(DiskPage(bytes).tuple(1), Error);
}

TEST(Tuple, RefusesAHeaderThatDoesNotFit) {
  for (const std::string& bytes : {"\1\0"s, "\1\0\0\0\x40\0"s, "\1\0\0\0\x02\0"s, "\x40\0\1\0\x18\0"s}) {
    EXPECT_THROW(Tuple(to_bytes(bytes)), Error);
  }
}

TEST(ValueWalker, AlignsAllButAVarlenaWithAShortHeader) {
  const std::string values = "t\5a\0\x14\0\0\0b\0zz"s;
  ValueWalker walker(to_bytes(values));
  EXPECT_EQ(as_text(walker.next({1, 1})), "t");
  EXPECT_EQ(as_text(walker.next({-1, 4})), "\5a");
  EXPECT_EQ(as_text(walker.next({-1, 4})), "\x14\0\0\0b"s);
  EXPECT_EQ(as_text(walker.next({2, 2})), "zz");
  EXPECT_TRUE(walker.at_end());
  EXPECT_THROW(walker.next({1, 1}), Error);
}

TEST(DatabaseLocation, AFileKeepsItsNameWhenItsDatabaseMoves) {
  const DatabaseLocation placement{Oid{5}, Oid{1663}, {{Lsn{100}, {Oid{1663}, Oid{20000}}}}};
  const auto local = [&](std::uint32_t tablespace, std::uint64_t lsn) {
    return placement.local({Oid{tablespace}, Oid{5}, Oid{42}}, Lsn{lsn});
  };
  EXPECT_EQ(local(1663, 99), local(20000, 101));
  EXPECT_NE(local(1663, 99), local(1663, 101));
}

}  // namespace
}  // namespace walsift
