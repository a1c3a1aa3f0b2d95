#include "sink/export/file_growth.h"

#include <gmock/gmock.h>

namespace walsift {
namespace {

using namespace std::chrono_literals;

// With changes all the time, and a chance to publish every 10 seconds.
int files_between(FileGrowth& growth, std::chrono::seconds from, std::chrono::seconds to, bool are_large) {
  int files = 0;
  for (FileGrowth::Time now(from + 10s); now <= FileGrowth::Time(to); now += 10s) {
    if (!growth.is_over(now, are_large)) continue;
    growth.note_published(now);
    ++files;
  }
  return files;
}

TEST(FileGrowth, OnlySmallFilesOfALastingRunWait) {
  FileGrowth growth({});
  EXPECT_EQ(files_between(growth, 0s, 100s, false), 10);
  EXPECT_LT(files_between(growth, 100s, 24h, false), 400);
  EXPECT_EQ(files_between(growth, 24h, 48h, false), 360);
  EXPECT_EQ(files_between(growth, 48h, 49h, true), 360);
  EXPECT_EQ(files_between(growth, 50h, 50h + 20s, false), 1);
}

}  // namespace
}  // namespace walsift
