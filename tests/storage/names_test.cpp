#include "storage/archive/file_names.h"

#include <gtest/gtest.h>

#include <random>

namespace walsift {
namespace {

const std::string kSegment = "0000000200000A0B0000000C";
const std::string kSha1 = "-0123456789abcdef0123456789abcdef01234567";

TEST(FileNames, WhatArchiversAddIsUnderstood) {
  const std::vector<std::pair<std::string, FileKind>> endings = {
      {"", FileKind::kSegment},
      {".gz", FileKind::kSegment},
      {".GZ", FileKind::kSegment},
      {".zst.gpg", FileKind::kSegment},
      {kSha1, FileKind::kSegment},
      {kSha1 + ".lz4", FileKind::kSegment},
      {".partial", FileKind::kPartialSegment},
      {".partial.gz", FileKind::kPartialSegment},
      {".gz.partial", FileKind::kPartialSegment},
      {".partial" + kSha1 + ".gz", FileKind::kPartialSegment},
      {".00000028.backup", FileKind::kBackupHistory},
      {".00000028.backup.br", FileKind::kBackupHistory}};
  for (const auto& [ending, kind] : endings) {
    const WalFileName name = parse_wal_file_name(kSegment + ending).value_or(WalFileName{});
    EXPECT_EQ(name.kind, kind) << ending;
    EXPECT_EQ(name.segment, (SegmentName{2, 0xA0B, 0xC})) << ending;
  }
  const WalFileName history = parse_wal_file_name("0000001a.history.lz4").value_or(WalFileName{});
  EXPECT_EQ(history.kind, FileKind::kHistory);
  EXPECT_EQ(history.segment.timeline, 26U);
}

TEST(FileNames, StraysAreNotWal) {
  for (const char* ending : {"0", ".", ".tmp", ".gz.tmp", ".gz.part", ".json", ".done", "_delta.lz4", " (1)",
                             "~", "-0123", ".00000028", ".gzz"}) {
    EXPECT_FALSE(parse_wal_file_name(kSegment + ending)) << ending;
  }
  for (const char* name : {"", ".gz", ".partial", "00000002", "00000002.history.tmp", "00000000.history",
                           "000000000000000000000001", "00000001000000000000000G"}) {
    EXPECT_FALSE(parse_wal_file_name(name)) << name;
  }
}

TEST(SegmentNames, ANameLeadsBackToTheSegmentOfAnyLsnAtAnySize) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const Lsn lsn{random()};
    const std::uint32_t size = 1U << (20 + i % 11);
    const std::string text = SegmentName::holding(7, lsn, size).text();
    const SegmentName name = SegmentName::parse(text).value_or(SegmentName{});
    EXPECT_TRUE(name.fits(size));
    EXPECT_EQ(name.begin(size).value, lsn.value - lsn.value % size);
  }
  EXPECT_EQ(SegmentName::holding(1, Lsn{0x1FF000028}, 16 << 20).text(), "0000000100000001000000FF");
  EXPECT_FALSE((SegmentName{1, 0, 0x100}.fits(16 << 20)));
}

}  // namespace
}  // namespace walsift
