#include "sink/export/file_growth.h"

#include <gmock/gmock.h>

namespace walsift {
namespace {

using namespace std::chrono_literals;

// With changes all the time, and a chance to publish every 10 seconds.
int files_between(FileGrowth& growth, std::chrono::seconds from, std::chrono::seconds to) {
  int files = 0;
  for (FileGrowth::Time now(from + 10s); now <= FileGrowth::Time(to); now += 10s) {
    if (!growth.is_over(now)) continue;
    growth.note_published(now);
    ++files;
  }
  return files;
}

TEST(FileGrowth, OnlyFilesOfALastingRunWait) {
  FileGrowth growth({4min, /*starts_small=*/true}, {});
  EXPECT_EQ(files_between(growth, 0s, 100s), 10);
  EXPECT_LT(files_between(growth, 100s, 24h), 400);
  EXPECT_EQ(files_between(growth, 24h, 48h), 360);
  EXPECT_EQ(files_between(growth, 50h, 50h + 20s), 1);
}

TEST(FileGrowth, AChosenAgeHoldsFromTheStart) {
  FileGrowth hourly({1h}, {}), at_once({}, {});
  EXPECT_EQ(files_between(hourly, 0s, 24h), 24);
  EXPECT_EQ(files_between(at_once, 0s, 1h), 360);
}

TEST(FileGrowth, TimeMakesNoFileOfBatchesThatWaitUntilFull) {
  FileGrowth growth(kUntilFull, {});
  EXPECT_EQ(files_between(growth, 0s, 365 * 24h), 0);
}

}  // namespace
}  // namespace walsift
