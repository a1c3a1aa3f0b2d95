#include <gmock/gmock.h>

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

}  // namespace
}  // namespace walsift
