#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <latch>
#include <random>

#include "base/early_syncs.h"
#include "base/error.h"
#include "base/file.h"
#include "base/first_failure.h"
#include "base/spill_file.h"
#include "base/thread_pool.h"

namespace walsift {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct stat status_of(const File& file) {
  struct stat status{};
  EXPECT_EQ(fstat(file.descriptor(), &status), 0);
  return status;
}

TEST(File, AReadStopsAtTheEndAndAnExactReadFailsThere) {
  File file = File::temporary();
  file.write(to_bytes("hello world"));
  file.write_at(6, to_bytes("W"));
  std::array<std::uint8_t, 8> block{};
  ASSERT_EQ(file.read_at(6, block), 5U);
  EXPECT_EQ(as_text(Bytes(block).first(5)), "World");
  EXPECT_THAT([&] { file.read_exactly(6, block); }, ThrowsMessage<Error>(HasSubstr("ends before byte 14")));
}

TEST(File, ATemporaryFileHasNoName) { EXPECT_EQ(status_of(File::temporary()).st_nlink, 0U); }

TEST(SpillFile, GivesBackPiecesOfAnySizeWhileTheirRoomIsUsedAgain) {
  std::mt19937 random(1);
  SpillFile file;
  std::vector<std::pair<SpillFile::Extent, std::string>> kept;
  Buffer found;
  for (int i = 0; i < 3000; ++i) {
    const std::string piece =
        std::to_string(i) + std::string(random() % (1U << random() % 20), static_cast<char>(i));
    kept.emplace_back(file.write(to_bytes(piece)), piece);
    std::swap(kept[random() % kept.size()], kept.back());
    file.read(kept.back().first, found);
    ASSERT_TRUE(found.text() == kept.back().second) << i;
    if (random() % 4 == 0) continue;
    file.release(kept.back().first);
    kept.pop_back();
  }
}

TEST(File, AFailureNamesThePathAndTheReason) {
  EXPECT_THAT([] { File::open("/no/such file"); },
              ThrowsMessage<Error>(AllOf(HasSubstr("\"/no/such file\""), HasSubstr("No such file"))));
}

TEST(File, AFullDiskComesWithARemedy) {
  EXPECT_THAT([] { File::create("/dev/full").write(to_bytes("x")); },
              ThrowsMessage<Error>(HasSubstr("hint: Free some space")));
}

TEST(File, AReplacedFileIsPrivateAndOpenReadersKeepTheOldContent) {
  const std::string path = testing::TempDir() + "walsift-replace-" + std::to_string(getpid());
  replace_file(path, to_bytes("old"));
  const File reader = File::open(path);
  const std::string content(200'000, 'n');
  replace_file(path, to_bytes(content));
  EXPECT_EQ(read_file(path), content);
  EXPECT_EQ(reader.size(), 3U);
  EXPECT_EQ(status_of(File::open(path)).st_mode & 0777, 0600U);
  unlink(path.c_str());
}

class Pool : public testing::TestWithParam<unsigned> {
 public:
  ThreadPool pool{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Threads, Pool, testing::Values(1U, 2U, 7U));

TEST_P(Pool, GivesResultsInTheOrderOfSubmission) {
  OrderedJobs<int> jobs(pool);
  int expected = 0;
  for (int i = 0; i < 2000; ++i) {
    if (jobs.full()) {
      ASSERT_EQ(jobs.take(), expected++);
    }
    jobs.submit([i] { return i; });
  }
  while (!jobs.empty()) ASSERT_EQ(jobs.take(), expected++);
  EXPECT_EQ(expected, 2000);
}

TEST_P(Pool, AFailureSurfacesOnlyAfterTheResultsBeforeIt) {
  OrderedJobs<int> jobs(pool, 2);
  jobs.submit([] { return 1; });
  jobs.submit([]() -> int { throw Error("second"); });
  EXPECT_EQ(jobs.take(), 1);
  EXPECT_THAT([&] { jobs.take(); }, ThrowsMessage<Error>("second"));
}

TEST_P(Pool, NoJobRunsAfterItIsCancelled) {
  std::atomic<bool> cancelled = false, ran_late = false;
  OrderedJobs<int> jobs(pool, 500);
  while (!jobs.full()) {
    jobs.submit([&] {
      std::this_thread::yield();
      if (cancelled) ran_late = true;
      return 0;
    });
  }
  jobs.cancel();
  cancelled = true;
  pool.wait(*pool.submit([] {}));
  EXPECT_FALSE(ran_late);
}

TEST(ThreadPool, LeavesAJobToAFreeWorker) {
  ThreadPool pool(2);
  for (int i = 0; i < 100; ++i) {
    std::thread::id runner;
    pool.wait(*pool.submit([&] { runner = std::this_thread::get_id(); }));
    ASSERT_NE(runner, std::this_thread::get_id());
  }
}

TEST(ThreadPool, AThreadThatAwaitsAShortJobHelpsOnlyWithShortOnes) {
  ThreadPool pool(2);
  std::latch started(1), helped(1);
  std::atomic<bool> has_ended = false, long_job_came_first = false;
  const auto awaited = pool.submit(
      [&] {
        started.count_down();
        helped.wait();
        has_ended = true;
      },
      JobLength::kShort);
  started.wait();
  const auto long_job = pool.submit([&] { long_job_came_first = !has_ended; });
  pool.submit([&] { helped.count_down(); }, JobLength::kShort);
  pool.wait(*awaited);
  pool.wait(*long_job);
  EXPECT_FALSE(long_job_came_first);
}

TEST(ThreadPool, ThatWantsNoHelpGetsItOnlyWithoutWorkers) {
  for (const unsigned threads : {1U, 2U}) {
    ThreadPool pool(threads, ThreadPool::Helping::kOnlyIfAlone);
    std::atomic<int> helped = 0;
    std::vector<std::shared_ptr<ThreadPool::Job>> jobs(1000);
    for (auto& job : jobs) {
      job = pool.submit([&, caller = std::this_thread::get_id()] {
        helped += caller == std::this_thread::get_id() ? 1 : 0;
        std::this_thread::sleep_for(std::chrono::microseconds(1));
      });
    }
    for (const auto& job : jobs) pool.wait(*job);
    EXPECT_EQ(helped, threads == 1 ? 1000 : 0);
  }
}

TEST(EarlySyncs, SkipsWhileItIsFullAndLosesNoError) {
  ThreadPool pool(1);
  EarlySyncs syncs(pool, 2);
  int count = 0;
  syncs.offer([&] { ++count; });
  syncs.offer([] { throw Error("the disk has lost a write"); });
  syncs.offer([&] { ++count; });
  EXPECT_THROW(syncs.finish(), Error);
  EXPECT_EQ(count, 1);
}

TEST(FirstFailure, LetsNothingSucceedAfterIt) {
  FirstFailure failure;
  int count = 0;
  failure.guard([&] { ++count; });
  EXPECT_THROW(failure.guard([] { throw Error("the disk is full"); }), Error);
  EXPECT_THROW(failure.guard([&] { ++count; }), Error);
  EXPECT_EQ(count, 1);
}

TEST(ThreadPool, OfOneThreadRunsJobsOnTheCaller) {
  ThreadPool pool(1);
  std::thread::id runner;
  pool.wait(*pool.submit([&] { runner = std::this_thread::get_id(); }));
  EXPECT_EQ(runner, std::this_thread::get_id());
}

}  // namespace
}  // namespace walsift
