#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <random>
#include <tuple>

#include "base/error.h"
#include "redo/values/log_segment.h"
#include "redo/values/toast_store.h"

namespace walsift {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

const ToastKey kKey{{.number = Oid{1}}, Oid{2}};

void put(ToastStore& store, ToastKey key, std::string_view value, Lsn logged = {}) {
  for (std::uint32_t i = 0; i * ToastChunk::kFullSize < value.size(); ++i) {
    store.put(key.file,
              {key.value, i, to_bytes(value.substr(i * ToastChunk::kFullSize, ToastChunk::kFullSize))},
              logged);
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

using ValueModel = std::map<ToastKey, std::string>;

std::string read_logged(const LoggedValue& value) {
  Arena scratch;
  return std::string(as_text(value.read(scratch)));
}

void expect_values(ToastStore& store, const ValueModel& model) {
  std::size_t count = 0;
  for (const LocalFile file : store.files()) store.for_each_value(file, [&](Oid, std::int16_t) { ++count; });
  ASSERT_EQ(count, model.size());
  for (const auto& [key, value] : model) {
    const auto logged = store.locate(key, value.size());
    ASSERT_TRUE(logged && read_logged(*logged) == value && fetch(store, key, value.size()) == value);
  }
}

void change_at_random(ToastStore& store, ValueModel& model, std::mt19937& random) {
  const ToastKey key{{.number = static_cast<Oid>(random() % 3)}, static_cast<Oid>(1 + random() % 20 * 9)};
  const auto letter = static_cast<char>('a' + random() % 26);
  if (!model.contains(key)) {
    put(store, key, model[key] = std::string(1 + random() % (random() % 9 == 0 ? 300'000 : 7000), letter));
  } else if (random() % 50 == 0) {
    store.forget(key.file);
    std::erase_if(model, [&](const auto& entry) { return entry.first.file == key.file; });
  } else if (random() % 2 == 0) {
    store.forget(key);
    model.erase(key);
  } else {
    std::string& value = model[key];
    const std::size_t at = random() % value.size(), sequence = at / ToastChunk::kFullSize;
    if (random() % 2 == 0) value[at] = letter;
    const std::string chunk = value.substr(sequence * ToastChunk::kFullSize, ToastChunk::kFullSize);
    store.put(key.file, {key.value, static_cast<std::uint32_t>(sequence), to_bytes(chunk)});
  }
}

TEST(ToastStore, GivesTheLatestChunksWhateverItsBudget) {
  for (const std::size_t budget : {0UL, 300'000UL, 1UL << 30}) {
    std::mt19937 random(1);
    ToastStore store("", budget);
    ValueModel model;
    for (int step = 1; step <= 1500; ++step) {
      change_at_random(store, model, random);
      if (step % 100 == 0) expect_values(store, model);
    }
  }
}

TEST(ToastStore, AValueThatWasLocatedOutlivesItsPlaceAndTheStore) {
  const std::string value(2'000'000, 'a');
  std::shared_ptr<const LoggedValue> logged;
  {
    ToastStore store("", 300'000);
    put(store, kKey, value);
    logged = store.locate(kKey, value.size());
    store.forget(kKey);
    put(store, kKey, std::string(value.size(), 'b'));
  }
  EXPECT_TRUE(read_logged(*logged) == value);
}

TEST(ToastStore, ForgetsAFileOfMoreBucketsThanAreListedAtOnce) {
  ToastStore store("", 5000);
  for (std::uint32_t i = 0; i < 600; ++i) put(store, {kKey.file, Oid{64 * i}}, "old");
  store.forget(kKey.file);
  put(store, kKey, "new");
  expect_values(store, {{kKey, "new"}});
}

class LastingStore : public testing::Test {
 protected:
  LastingStore() { std::filesystem::create_directory(folder_); }
  ~LastingStore() override { std::filesystem::remove_all(folder_); }

  ToastStore& reopen(std::uint64_t position, std::size_t budget = 1 << 20) {
    store_.reset();
    store_ = std::make_unique<ToastStore>(folder_ + "/toast", budget, Lsn{position});
    return *store_;
  }

  void save(std::uint64_t position) {
    store_->sync(Lsn{position});
    store_->release();
  }

  std::string all_bytes() const {
    std::string bytes;
    for (const auto& item : std::filesystem::directory_iterator(folder_)) bytes += read_file(item.path());
    return bytes;
  }

  const std::string folder_ = testing::TempDir() + "walsift-toast-" + std::to_string(getpid());
  std::unique_ptr<ToastStore> store_;
};

TEST_F(LastingStore, IsAsAtTheSavedPositionWhereverItWasCutOff) {
  std::mt19937 random(2);
  ValueModel saved;
  std::uint64_t position = 0;
  for (int round = 0; round < 32; ++round) {
    ToastStore& store = reopen(position, round % 3 == 0 ? 0 : 1 << 20);
    expect_values(store, saved);
    if (round % 5 == 0) save(++position);
    ValueModel model = saved;
    for (int step = 0; step < 100; ++step) change_at_random(store, model, random);
    const int steps_done = round % 4;
    if (steps_done >= 1) store.sync(Lsn{position + 1});
    if (steps_done >= 2) std::tie(saved, position) = std::pair(model, position + 1);
    if (steps_done >= 3) store.release();
    expect_values(store, model);
  }
}

TEST_F(LastingStore, HasNoByteOfAValueThatItsPositionLacks) {
  put(reopen(0), kKey, "deleted");
  put(*store_, {kKey.file, Oid{3}}, "stays");
  save(1);
  store_->forget(kKey);
  store_->sync(Lsn{2});
  EXPECT_THAT(all_bytes(), HasSubstr("deleted"));
  put(reopen(2), kKey, "unsaved");
  store_->sync(Lsn{3});
  reopen(2);
  EXPECT_THAT(all_bytes(),
              testing::AllOf(HasSubstr("stays"), Not(HasSubstr("deleted")), Not(HasSubstr("unsaved"))));
}

TEST_F(LastingStore, ForgetsWhatWasLoggedSinceAnLsn) {
  put(reopen(0), kKey, "before", Lsn{9});
  put(*store_, {kKey.file, Oid{3}}, "imported");
  put(*store_, {kKey.file, Oid{4}}, "after", Lsn{10});
  save(10);
  reopen(10).forget_logged_since(Lsn{10});
  expect_values(*store_, {{kKey, "before"}, {{kKey.file, Oid{3}}, "imported"}});
}

TEST_F(LastingStore, StaysSmallThoughAFewValuesOfEachRoundLiveOn) {
  ValueModel model;
  reopen(0);
  for (std::uint32_t round = 1; round <= 20; ++round) {
    const ToastKey stays{kKey.file, Oid{100 + round}};
    put(*store_, stays, model[stays] = std::string(5000, static_cast<char>(round)));
    put(*store_, kKey, std::string(400'000, 'x'));
    store_->forget(kKey);
    save(round);
    ASSERT_LT(all_bytes().size(), 1'500'000U);
  }
  expect_values(reopen(20), model);
}

TEST_F(LastingStore, NamesTheFileThatIsDamaged) {
  put(reopen(0), kKey, "value");
  save(1);
  const auto names = [&](const std::string& file, const std::string& cause) {
    return ThrowsMessage<Error>(
        testing::AllOf(HasSubstr(folder_ + file + '"'), HasSubstr("damaged"), HasSubstr(cause)));
  };
  const auto read = [&] { fetch(reopen(1), kKey, 5); };
  File::edit(folder_ + "/toast.1").write_at(2, to_bytes("?"));
  EXPECT_THAT(read, names("/toast.1", "checksum"));
  std::filesystem::resize_file(folder_ + "/toast.1", 3);
  EXPECT_THAT(read, names("/toast.1", "3 bytes of 5"));
  std::filesystem::remove(folder_ + "/toast.1");
  EXPECT_THAT(read, names("/toast.1", "missing"));
  File::edit(folder_ + "/toast").write_at(0, to_bytes("?"));
  EXPECT_THAT(read, names("/toast", "not a database"));
}

}  // namespace
}  // namespace walsift
