#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "storage/backup/file_list.h"
#include "storage/backup/increment.h"
#include "storage/backup/tar_backup.h"
#include "storage/forged_repository.h"
#include "storage/io/digest_check.h"
#include "storage/io/inflate.h"
#include "storage/repository/pgbackrest_block_map.h"

namespace walsift {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using namespace std::string_literals;

auto fails_with(const char* text) { return ThrowsMessage<Error>(HasSubstr(text)); }

std::string line_of(std::string_view content, std::string_view more = "") {
  return fmt::format(R"({{"checksum":"{}","size":{}{}}})", sha1_text(content), content.size(), more);
}

std::string words(std::initializer_list<std::uint32_t> numbers) {
  return {reinterpret_cast<const char*>(std::data(numbers)), numbers.size() * 4};
}

BackupFile file_of(const std::string& content) {
  return unpacked_file("file", content.size(), [content] { return memory_stream("file", content); });
}

std::string page_of(char c) { return std::string(kBlockSize, c); }

TEST(PgBackRest, ANameMayHoldAnEqualsSign) {
  EXPECT_EQ(forged_backup(forged_manifest("a=1", line_of("text")), {{"B/pg_data/a=1", "text"}})->read("a=1"),
            "text");
}

TEST(PgBackRest, AManifestIsHeldAgainstItsChecksumAndItsFormat) {
  std::string manifest = forged_manifest("a", line_of("text"));
  manifest.replace(manifest.find("A,B"), 1, "C");
  EXPECT_THAT([&] { forged_backup(manifest, {}); }, fails_with("does not have its own checksum"));
  EXPECT_THAT([] { forged_backup(forged_manifest("a", "{}", 6), {}); }, fails_with("is in format 6"));
}

TEST(PgBackRest, AFileIsHeldAgainstItsSizeAndBothChecksums) {
  const auto read = [](const std::string& line, const std::string& stored) {
    return [=] { forged_backup(forged_manifest("a", line), {{"B/pg_data/a", stored}})->read("a"); };
  };
  EXPECT_THAT(read(line_of("text"), "tent"),
              ThrowsMessage<ChecksumError>(
                  HasSubstr(fmt::format(R"(B/pg_data/a" has the SHA1 checksum {}, but was stored with {})",
                                        sha1_text("tent"), sha1_text("text")))));
  EXPECT_THROW(read(line_of("text"), "text and more")(), Error);
  EXPECT_THROW(read(line_of("text", fmt::format(R"(,"rck":"{}")", sha1_text(""))), "text")(), Error);
  EXPECT_THAT(read(R"({"checksum":"0","size":99999999999999})", ""), fails_with("larger than any file"));
}

TEST(PgBackRest, NoReferenceLeadsOutOfTheRepository) {
  const auto backup = forged_backup(forged_manifest("a", line_of("text", R"(,"reference":"../other")")),
                                    {{"../other/pg_data/a", "text"}});
  EXPECT_THAT([&] { backup->read("a"); }, fails_with("leads out of"));
}

// Barman gives such WAL no suffix. These are the first bytes from gpg, for ECDH, RSA and a passphrase.
TEST(Pgp, IsRefusedByName) {
  for (const std::string& head : {"\x84\x5e\x03\xdd\xff\xb1\x36\x28\x8b\x2e\x07\x12\x01\x07\x40\x37"s,
                                  "\x85\x01\x8c\x03\x15\x75\x5f\xce\xf0\x77\x5b\xcd\x01\x0b\xff\x70"s,
                                  "\x8c\x0d\x04\x09\x03\x02\xd8\x11\x93\x0d\xca\x0a\xf0\xaa\xff\xd2"s}) {
    EXPECT_THAT([&] { inflate_if_packed(memory_stream("segment", head)); },
                fails_with("is encrypted with PGP"));
  }
}

TEST(BlockMap, ASuperBlockGoesOnAfterANewerBlock) {
  // Backup 0 has blocks 0 and 2 in 100 bytes, and backup 1 has block 1 in 98 bytes at offset 7 of bundle 3.
  const std::string bytes =
      "\x00\x00\xA5\x06\x00"
      "a"
      "\x0E\x03\x07\x19"
      "b"
      "\x07\x01\x01"
      "c"s;
  const BlockMap map = parse_block_map(to_bytes(bytes), kBlockSize, 1, 3 * kBlockSize);
  ASSERT_EQ(map.runs.size(), 3);
  EXPECT_EQ(map.runs[0].home, (SuperBlock{0, 0, 0, 100}));
  EXPECT_EQ(map.runs[1].home, (SuperBlock{1, 3, 7, 98}));
  EXPECT_EQ(map.runs[2].home, map.runs[0].home);
  EXPECT_EQ(map.runs[2].first, 2);
  EXPECT_EQ(map.checksums, "abc");
  EXPECT_THAT([&] { parse_block_map(to_bytes(bytes), kBlockSize, 1, 2 * kBlockSize); },
              fails_with("more blocks"));
  EXPECT_THAT([&] { parse_block_map(to_bytes(bytes), kBlockSize, 1, 4 * kBlockSize); },
              fails_with("fewer blocks"));
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(parse_block_map(to_bytes(bytes).first(size), kBlockSize, 1, 3 * kBlockSize), Error);
}

TEST(Increment, WhatWasCutOffDoesNotComeBack) {
  std::string stored = words({0xD3AE1F0D, 1, 1, 2});
  stored.resize(kBlockSize);
  const BackupFile file = lay_over(file_of(stored + page_of('n')), read_postgres_increment,
                                   file_of(page_of('a') + page_of('b') + page_of('c') + page_of('d')));
  EXPECT_EQ(read_all(*file.stream(), 1 << 20), page_of('a') + page_of('\0') + page_of('n'));
}

TEST(Increment, ItsHeaderCannotAskForMuch) {
  const auto lay = [](const std::string& stored, IncrementReader reader) {
    return [=] { lay_over(file_of(stored), reader, file_of("")); };
  };
  EXPECT_THAT(lay(words({0xD3AE1F0D, UINT32_MAX, 0}), read_postgres_increment), fails_with("does not begin"));
  EXPECT_THAT(lay(words({0xD3AE1F0D, 0, UINT32_MAX}), read_postgres_increment), fails_with("does not begin"));
  EXPECT_THAT(lay("wi1U" + words({8192, 0, 1, 0}), read_walg_increment),
              fails_with("does not hold the 1 pages"));
}

TEST(FileList, EntriesAreHandedOutAndCounted) {
  std::string seen;
  const auto take = [&](const std::string& list, const std::string& key, const nlohmann::json& entry) {
    seen += fmt::format("{}/{}={} ", list, key, entry.dump());
  };
  EXPECT_EQ(parse_file_list(R"({"A":{"a":{"x":[1]}},"B":[{},[2]],"n":3})", take).dump(),
            R"({"A":{},"B":[],"n":3})");
  EXPECT_EQ(seen, R"(A/a={"x":[1]} B/={} B/=[2] )");
  for (const char* const text : {R"({"A":[{},{},{}]})", R"({"A":[[1,2,3,4,5,6,7,8,9]]})", "[1,2,3,4]"})
    EXPECT_THAT([&] { parse_file_list(text, take, 4); }, fails_with("more entries")) << text;
}

TEST(TarParts, AMissingOneAndPgpAreNamed) {
  const ForgedStore store({});
  EXPECT_THAT([&] { find_tar_parts(store, {{"data.tar"}, {"data_0002.tar"}}, "data"); },
              fails_with("is missing"));
  EXPECT_THAT([&] { find_tar_parts(store, {{"base.tar.gz.gpg"}}, "base"); }, fails_with("PGP"));
}

TEST(TarParts, EachCodecOfBarmanCloudIsKnown) {
  const ForgedStore store({});
  for (const std::string suffix : {"", ".gz", ".bz2", ".lz4", ".snappy"})
    EXPECT_EQ(find_tar_parts(store, {{"data.tar" + suffix}, {"16384.tar" + suffix}}, "data").size(), 2)
        << suffix;
}

TEST(Barman, EachTablespaceMustBeThere) {
  ForgedFiles files{{"wals/xlog.db", ""},
                    {"base/A/backup.info",
                     "status=DONE\nbegin_xlog=0/1\ntimeline=1\n"
                     "tablespaces=[('a(1', 16384, '/2'), (\"it's\", 16385, '/3\\'4')]"},
                    {"base/A/data.tar.gz", ""},
                    {"base/A/16384.tar.gz", ""}};
  const auto open = [&] { forged_backups(files).at(0).open(); };
  EXPECT_THAT(open, fails_with("lacks the files of tablespace 16385"));
  files["base/A/16385.tar.gz"] = "";
  EXPECT_NO_THROW(open());
}

TEST(Chains, NoneRunsInACircle) {
  const std::string sentinel = R"({"LSN":1,"FinishLSN":2,"DeltaFrom":"base_00000001"})";
  const auto walg = forged_backups(
      {{"wal_005/x", ""}, {"basebackups_005/base_00000001_backup_stop_sentinel.json", sentinel}});
  const auto barman =
      forged_backups({{"wals/xlog.db", ""},
                      {"base/A/backup.info", "status=DONE\nbegin_xlog=0/1\ntimeline=1\nparent_backup_id=A"}});
  for (const auto& entries : {walg, barman}) {
    ASSERT_EQ(entries.size(), 1);
    EXPECT_THAT(entries[0].refusal.value().cause(), HasSubstr("which is gone"));
  }
}

}  // namespace
}  // namespace walsift
