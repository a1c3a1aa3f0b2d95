#include "support.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "base/cursor.h"
#include "base/file.h"
#include "pg/record/wal_page_header.h"
#include "wal/record_scan.h"

namespace walsift::fuzz {
namespace {

constexpr std::size_t kSegmentSize = 1 << 20;
constexpr std::size_t kFirstRecord = WalPageHeader::kSize + SegmentHeader::kSize;

void mend_checksums(std::span<std::uint8_t> pages) {
  const auto place = [](std::size_t offset) {
    return offset + WalPageHeader::kSize * (1 + offset / Slice::kPageContent);
  };
  std::vector<std::uint8_t> content;
  for (std::size_t page = 0; page < pages.size(); page += kWalPageSize) {
    const auto bytes = pages.subspan(page + WalPageHeader::kSize, Slice::kPageContent);
    content.insert(content.end(), bytes.begin(), bytes.end());
  }
  for (std::size_t at = SegmentHeader::kSize; at + RawRecord::kHeaderSize <= content.size();) {
    const RawRecord record{.data = &content[at], .lsn = {}};
    if (record.size() < RawRecord::kHeaderSize || record.size() > content.size() - at) return;
    store(&pages[place(at + kRecordChecksumOffset)], record_checksum(record));
    at += align_up(record.size(), 8);
  }
}

}  // namespace

void require(bool condition, const char* what) {
  if (condition) return;
  fmt::print(stderr, "violated: {}\n", what);
  std::abort();
}

const Snapshot& snapshot() {
  static const Snapshot kSnapshot = read_snapshot(kSnapshotPath);
  return kSnapshot;
}

std::string folder_with(const std::string& name, Bytes content) {
  const std::filesystem::path folder = "input";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  File::create(folder / name).write(content);
  return folder;
}

std::string folder_with_segment(Bytes pages, bool mend) {
  std::vector<std::uint8_t> bytes(pages.begin(), pages.end());
  bytes.resize(align_up(std::max(bytes.size(), kFirstRecord), kWalPageSize));
  if (mend) mend_checksums(bytes);
  const std::uint64_t start = WalPageHeader::parse(bytes.data()).address.value;
  const std::string name =
      fmt::format("00000001{:08X}{:08X}", start >> 32, (start & UINT32_MAX) / kSegmentSize);
  const std::string folder = folder_with(name, bytes);
  if (mend) std::filesystem::resize_file(folder + "/" + name, kSegmentSize);
  return folder;
}

}  // namespace walsift::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size > 0) walsift::fuzz::attempt([=] { walsift::fuzz::run(data[0], {data + 1, size - 1}); });
  return 0;
}
