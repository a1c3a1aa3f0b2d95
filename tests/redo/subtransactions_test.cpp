#include <gmock/gmock.h>

#include "redo/change_log.h"

namespace walsift {
namespace {

TEST(OpenTransactions, KeepsFewLogsHoweverManySubtransactionsThereAre) {
  OpenTransactions open(100'000);
  const Xid top{3};
  Buffer unreported, committed;
  const auto xids_in = [](const Buffer& bytes) {
    ByteCursor in(bytes.bytes());
    return Packed<Xid>(in, static_cast<std::uint32_t>(bytes.size() / sizeof(Xid)), "xids");
  };
  std::vector<Lsn> expected;
  for (std::uint32_t number = 4; number < 20'000; ++number) {
    const Lsn lsn{number};
    // The 64th is reported before it writes.
    unreported.append_raw(Xid{number});
    if (xids_in(unreported).size() == 64) {
      open.adopt(top, xids_in(unreported), lsn);
      unreported.clear();
    }
    open.append(open.open(Xid{number}, lsn), {.lsn = lsn, .after = to_bytes("a row")});
    ASSERT_LE(open.xids().size(), 66U);
    if (number % 7 == 0) continue;
    committed.append_raw(Xid{number});
    expected.push_back(lsn);
  }
  EXPECT_EQ(open.oldest(), Lsn{4});

  std::vector<ChangeLog*> logs{open.find(top)};
  for (const Xid xid : xids_in(committed)) {
    if (ChangeLog* const log = open.find(xid)) logs.push_back(log);
  }
  std::vector<Lsn> found;
  for (ChangeCursor cursor(open, logs, xids_in(committed));
       const PendingChange* const change = cursor.next();)
    found.push_back(change->lsn);
  EXPECT_EQ(found, expected);
}

}  // namespace
}  // namespace walsift
