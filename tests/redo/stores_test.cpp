#include <gmock/gmock.h>
#include <unistd.h>

#include <random>

#include "redo/change_log.h"

namespace walsift {
namespace {

TEST(OpenTransactions, MergesSubtransactionsInWalOrderWhateverItsBudget) {
  for (const std::size_t budget : {0UL, 300'000UL, 1UL << 30}) {
    std::mt19937 random(1);
    OpenTransactions open(budget);
    std::map<Xid, std::map<Lsn, std::string>> model;
    for (Lsn lsn{1}; lsn.value < 6000; ++lsn.value) {
      const auto xid = static_cast<Xid>(3 + random() % 6);
      const std::string& row = model[xid][lsn] = lsn.text() + std::string(random() % 2000, 'x');
      open.append(open.open(xid, lsn),
                  {.lsn = lsn, .before = to_bytes(row).first(1), .after = to_bytes(row).subspan(1)});
      if (random() % 500 != 0) continue;

      std::vector<Xid> ending = open.xids();
      ending.resize(1 + random() % ending.size());
      std::vector<ChangeLog*> logs;
      std::map<Lsn, std::string> expected;
      for (const Xid member : ending) {
        logs.push_back(open.find(member));
        expected.merge(model.extract(member).mapped());
      }
      ChangeCursor cursor(open, logs);
      for (const auto& [expected_lsn, expected_row] : expected) {
        const PendingChange* const change = cursor.next();
        ASSERT_NE(change, nullptr);
        ASSERT_EQ(change->lsn, expected_lsn);
        ASSERT_EQ(std::string(as_text(change->before)).append(as_text(change->after)), expected_row);
      }
      ASSERT_EQ(cursor.next(), nullptr);
      for (const Xid member : ending) open.close(member);
      ASSERT_EQ(open.xids().size(), model.size());
    }
  }
}

TEST(OpenTransactions, KnowsWhereTheOldestBegan) {
  OpenTransactions open(0);
  open.open(Xid{9}, Lsn{10});
  open.open(Xid{4}, Lsn{20});
  open.open(Xid{9}, Lsn{30});
  EXPECT_EQ(open.oldest(), Lsn{10});
  open.close(Xid{9});
  EXPECT_EQ(open.oldest(), Lsn{20});
  open.close(Xid{4});
  EXPECT_EQ(open.oldest(), kMaxLsn);
}

const ToastKey kKey{{.number = Oid{1}}, Oid{2}};

void put(ToastStore& store, ToastKey key, std::string_view value) {
  for (std::uint32_t i = 0; i * ToastChunk::kFullSize < value.size(); ++i) {
    store.put(key.file,
              {key.value, i, to_bytes(value.substr(i * ToastChunk::kFullSize, ToastChunk::kFullSize))});
  }
}

std::optional<std::string> fetch(ToastStore& store, ToastKey key, std::size_t size) {
  std::vector<std::uint8_t> out(size);
  if (!store.fetch(key, out)) return std::nullopt;
  return std::string(as_text(out));
}

TEST(ToastStore, GivesOnlyAWholeValueOfTheRightSize) {
  ToastStore store("", 1 << 20);
  store.put(kKey.file, {kKey.value, 1, to_bytes("tail")});
  EXPECT_EQ(fetch(store, kKey, 2000), std::nullopt);
  put(store, kKey, std::string(ToastChunk::kFullSize, 'a'));
  EXPECT_THAT(fetch(store, kKey, 2000), testing::Optional(testing::EndsWith("aatail")));
  EXPECT_EQ(fetch(store, kKey, 1999), std::nullopt);
  EXPECT_EQ(fetch(store, kKey, 2001), std::nullopt);
}

TEST(ToastStore, GivesTheLatestValueOfAnIdWhateverItsBudget) {
  for (const std::size_t budget : {0UL, 30'000UL, 1UL << 30}) {
    std::mt19937 random(1);
    ToastStore store("", budget);
    std::map<ToastKey, std::string> model;
    for (int step = 0; step < 2000; ++step) {
      const ToastKey key{{.number = static_cast<Oid>(random() % 3)}, static_cast<Oid>(random() % 10)};
      if (!model.contains(key)) {
        put(store, key, model[key] = std::string(1 + random() % 7000, static_cast<char>(step)));
        continue;
      }
      ASSERT_EQ(fetch(store, key, model[key].size()), model[key]);
      if (random() % 3 == 0) {
        store.forget(key);
        model.erase(key);
      } else if (random() % 50 == 0) {
        store.forget(key.file);
        std::erase_if(model, [&](const auto& entry) { return entry.first.file == key.file; });
      }
    }
  }
}

TEST(ToastStore, KeepsAForgottenValueOnDiskUntilItIsReleasedOrItsPositionIsSaved) {
  const std::string path = testing::TempDir() + "walsift-toast-" + std::to_string(getpid());
  for (const auto& [releases, saved] : {std::pair(false, Lsn{1}), {false, Lsn{2}}, {true, Lsn{1}}}) {
    {
      ToastStore store(path, 1 << 20);
      put(store, kKey, "value");
      store.sync(Lsn{1});
      store.forget(kKey);
      store.sync(Lsn{2});
      if (releases) store.release();
    }
    ToastStore reopened(path, 1 << 20, saved);
    EXPECT_EQ(fetch(reopened, kKey, 5).has_value(), !releases && saved == Lsn{1});
  }
  unlink(path.c_str());
  unlink((path + "-journal").c_str());
}

}  // namespace
}  // namespace walsift
