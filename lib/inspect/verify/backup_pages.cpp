#include "inspect/verify/backup_pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

#include "base/buffer.h"
#include "pg/page/page_checksum.h"
#include "storage/backup/data_file_name.h"
#include "storage/backup/file_content.h"

namespace walsift {
namespace {

constexpr std::size_t kPagesPerRead = 16;
constexpr std::size_t kMaxBadPages = 10'000;

// | pd_lsn | pd_checksum at 8 | pd_flags | pd_lower at 12 | pd_upper | pd_special |
bool is_sound_page(Bytes page, std::uint32_t block, bool has_checksums) {
  const auto field = [page](std::size_t offset) { return load<std::uint16_t>(&page[offset]); };
  if (field(14) == 0) return std::ranges::all_of(page, [](std::uint8_t byte) { return byte == 0; });
  return field(12) <= field(14) && field(14) <= field(16) && field(16) <= kBlockSize &&
         (!has_checksums || field(8) == page_checksum(page, block));
}

bool changed_while_it_ran(Bytes page, const BaseBackup& backup) {
  const Lsn changed{std::rotl(load<std::uint64_t>(page.data()), 32)};
  return changed > backup.start() && changed <= backup.end();
}

// Database, file number and block. A number that two tablespaces share could at worst excuse a bad page.
using PageAddress = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;

PageAddress address_of(const BadPage& page) {
  const RelationFileName name = parse_relation_file_name(page.file).value_or(RelationFileName{});
  std::string_view folder = name.folder.substr(0, name.folder.size() - 1);
  folder.remove_prefix(folder.rfind('/') + 1);
  return {static_cast<std::uint32_t>(parse_decimal(folder).value_or(0)), name.number, page.block};
}

bool is_unlogged(const BaseBackup& backup, const BadPage& page) {
  const auto name = parse_relation_file_name(page.file);
  return name && backup.files().find(name->first() + "_init");
}

}  // namespace

// A server zeroes a bad page of a free space or visibility map, and goes on.
void check_pages(StoredContent content, const BaseBackup& backup, std::vector<BadPage>& bad) {
  const auto name = parse_relation_file_name(content.name);
  if (!name || !name->is_main_fork || name->is_incremental) return read_through(*content.bytes);
  const std::uint32_t first_block = name->segment * backup.control().blocks_per_file;
  Buffer buffer;
  const std::span<std::uint8_t> room(buffer.prepare(kPagesPerRead * kBlockSize), kPagesPerRead * kBlockSize);
  std::uint32_t index = 0;
  for (std::size_t count = room.size(); count == room.size();) {
    count = content.bytes->read(room);
    for (std::size_t at = 0; at + kBlockSize <= count; at += kBlockSize, ++index) {
      const Bytes page = room.subspan(at, kBlockSize);
      const std::uint32_t block = first_block + (content.blocks ? content.blocks->at(index) : index);
      if (is_sound_page(page, block, backup.control().has_page_checksums) ||
          changed_while_it_ran(page, backup))
        continue;
      bad.push_back({content.name, block});
    }
    if (bad.size() > kMaxBadPages)
      throw Error(fmt::format("\"{}\" has thousands of damaged pages", content.bytes->path()),
                  kUseSoundBackup);
  }
}

void excuse_torn_pages(const BaseBackup& backup, std::vector<BadPage>& bad) {
  std::erase_if(bad, [&](const BadPage& page) { return is_unlogged(backup, page); });
  if (bad.empty() || backup.wal() == nullptr) return;
  std::set<PageAddress> doubtful;
  for (const BadPage& page : bad) doubtful.insert(address_of(page));
  const WalSource& wal = *backup.wal();
  ReadOptions options = wal.read_options(backup.start(), backup.end(), {});
  options.rmgrs.set();
  RecordReader reader(wal.archive, std::move(options), wal.pool);
  Record record;
  while (const auto chunk = reader.next()) {
    wal.visit_chunk(*chunk, record, [&](const Record& next) {
      for (const BlockRef& block : next.blocks()) {
        if (block.fork == Fork::kMain && (block.has_image() || block.will_init))
          doubtful.erase({raw(block.file.database), raw(block.file.number), block.number});
      }
      return true;
    });
  }
  std::erase_if(bad, [&](const BadPage& page) { return !doubtful.contains(address_of(page)); });
}

}  // namespace walsift
