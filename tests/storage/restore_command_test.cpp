#include "storage/archive/restore_command.h"

#include <gmock/gmock.h>

#include <atomic>

#include "scratch_folder.h"
#include "storage/archive/segment_runs.h"

namespace walsift {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr const char* kWitness = "000000010000000000000001";

TEST(SegmentRuns, RunsThatTouchBecomeOne) {
  SegmentRuns segments;
  segments.add(0, 2);
  segments.add(8, 9);
  segments.add(5, 5);
  segments.add(20, 30);
  segments.add(6, 7);
  segments.add(22, 23);
  EXPECT_THAT(segments.runs(), ElementsAre(Pair(0, 2), Pair(5, 9), Pair(20, 30)));
  EXPECT_TRUE(segments.contains(9));
  EXPECT_FALSE(segments.contains(10));
}

TEST(Backoff, PausesDoubleUpToTheLongest) {
  using std::chrono::seconds;
  Backoff pauses(seconds(1), seconds(5));
  for (const int expected : {1, 2, 4, 5, 5}) EXPECT_EQ(pauses.next(), seconds(expected));
}

TEST(RestoreCommand, AFollowerEndsACallThatHangsAndTriesAgain) {
  const ScratchFolder folder;
  const std::atomic<bool> stop = false;
  std::vector<std::string> warnings;
  RestoreCommand command("mkdir " + folder / "once" + " && sleep 600; echo %f > %p",
                         {.follow = true,
                          .stop = &stop,
                          .warn = [&](const std::string& text) { warnings.push_back(text); },
                          .call_limit = std::chrono::milliseconds(300)});
  EXPECT_TRUE(command.fetch(kWitness));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("seemed to hang"), HasSubstr("works again")));
}

TEST(RestoreCommand, AStopEndsTheRetries) {
  std::atomic<bool> stop = false;
  RestoreCommand command("echo %f > %p; exit 1",
                         {.follow = true, .stop = &stop, .warn = [&](const std::string&) { stop = true; }});
  EXPECT_THROW(command.fetch(kWitness), WaitStopped);
}

}  // namespace
}  // namespace walsift
