#include "pg/ids.h"

#include <gtest/gtest.h>

#include <random>

namespace walsift {
namespace {

TEST(Lsn, IsSpeltAsPgLsnSpellsIt) {
  EXPECT_EQ(Lsn{}.text(), "0/0");
  EXPECT_EQ(Lsn{0x16'0374D848}.text(), "16/374D848");
  EXPECT_EQ(kMaxLsn.text(), "FFFFFFFF/FFFFFFFF");
}

TEST(Lsn, ParsesItsOwnText) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const Lsn lsn{random() >> (i % 64)};
    EXPECT_EQ(parse_lsn(lsn.text()), lsn);
  }
}

TEST(Lsn, ParsesLowerCaseAndPgWaldumpsPadding) { EXPECT_EQ(parse_lsn("a/0374d848"), Lsn{0xA'0374D848}); }

TEST(Lsn, RefusesAnythingElse) {
  for (const char* text :
       {"", "/", "1", "1/", "/1", "1/2/3", "-1/0", "0/G", "0x1/0", "100000000/0", "0/100000000"}) {
    EXPECT_EQ(parse_lsn(text), std::nullopt) << text;
  }
}

TEST(Xid, OrderHoldsAcrossTheWraparound) {
  EXPECT_TRUE(precedes(Xid{4'294'967'290}, Xid{5}));
  EXPECT_FALSE(precedes(Xid{5}, Xid{4'294'967'290}));
  EXPECT_FALSE(precedes(Xid{5}, Xid{5}));
}

TEST(Xid, WideningRestoresTheEpochOfAnyXidWithinTwoBillion) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 1000; ++i) {
    const std::uint64_t older = random() >> 30;
    const FullXid a{older}, b{older + random() % INT32_MAX};
    EXPECT_EQ(widen(narrow(a), b), a);
    EXPECT_EQ(widen(narrow(b), a), b);
  }
}

TEST(Xid, WideningNeverGoesBeforeTheFirstEpoch) {
  EXPECT_EQ(widen(Xid{4'000'000'000}, FullXid{700}), FullXid{4'000'000'000});
}

TEST(Tid, PackingKeepsTheOrder) {
  EXPECT_LT((Tid{7, UINT16_MAX}).packed(), (Tid{8, 1}).packed());
  EXPECT_LT((Tid{UINT32_MAX - 1, 2}).packed(), (Tid{UINT32_MAX, 1}).packed());
}

}  // namespace
}  // namespace walsift
