#include "storage/archive/lineage.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace walsift {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Branches = std::vector<Lineage::Branch>;

TEST(History, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {"1\t0/3000000\tno recovery target specified\n\n3\t1/A0\tat restore point \"x\"\n",
                           "\xEF\xBB\xBF"
                           "1\t0/3000000\twhy\r\n\r\n3\t1/A0\tat restore point \"x\"\r\n",
                           "# mended\n  1  0/03000000\n3 1/a0   at restore point \"x\"  "}) {
    const History history = parse_history(4, text);
    EXPECT_EQ(history.lineage.branches, (Branches{{1, Lsn{}}, {3, Lsn{0x3000000}}, {4, Lsn{0x1000000A0}}}));
    EXPECT_EQ(history.reason, "at restore point \"x\"");
  }
}

TEST(History, NonsenseIsRefusedWithItsLine) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"", "no parent"},          {"# nothing\n", "no parent"},
      {"1\n", "line 1"},          {"1 0/10\nx 0/20", "line 2"},
      {"1 0/10\n2 20", "line 2"}, {"2 0/10\n1 0/20", "out of order"},
      {"3 0/10", "out of order"}};
  for (const auto& refusal : cases) {
    EXPECT_THAT([&] { parse_history(3, refusal.first); }, ThrowsMessage<Error>(HasSubstr(refusal.second)));
  }
}

TEST(History, ARecoveryThatStoppedBeforeItsTargetTimelineSkipsThatOne) {
  const Lineage lineage = parse_history(3, "1 0/500\n2 0/300\n").lineage;
  EXPECT_EQ(lineage.timeline_at(Lsn{0x2FF}), 1U);
  EXPECT_EQ(lineage.timeline_at(Lsn{0x300}), 3U);
  EXPECT_EQ(lineage.timeline_at(Lsn{0x500}), 3U);
}

TEST(Lineage, ForksWhereTheTimelinesFirstDiffer) {
  const Lineage second = parse_history(2, "1 0/500").lineage;
  const Lineage sibling = parse_history(3, "1 0/300").lineage;
  const Lineage child = parse_history(4, "1 0/500\n2 0/900").lineage;
  EXPECT_EQ(second.fork_from(second), kMaxLsn);
  EXPECT_EQ(second.fork_from(Lineage::only(1)), Lsn{0x500});
  EXPECT_EQ(second.fork_from(sibling), Lsn{0x300});
  EXPECT_EQ(sibling.fork_from(child), Lsn{0x300});
  EXPECT_EQ(second.fork_from(child), Lsn{0x900});
}

}  // namespace
}  // namespace walsift
