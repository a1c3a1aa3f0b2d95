#include "catalog/cluster/copied_catalog.h"

#include <algorithm>
#include <array>

#include "pg/record/relmap.h"

namespace walsift {
namespace {

// The heap pages of some of a new database's files.
class CopiedPages {
 public:
  using Page = std::array<std::uint8_t, kBlockSize>;

  // Without `only`, it keeps the files that initdb gives to the catalogs which are followed.
  CopiedPages(DatabaseLocation location, std::optional<LocalFile> only)
      : location_(std::move(location)), only_(only) {}

  void take(const Record& record) {
    if (record.rmgr() == Rmgr::kRelMap) {
      if (const RelMapUpdate update = parse_relmap_update(record); update.database == location_.database)
        relation_map_ = as_text(update.map);
    }
    for (const BlockRef& block : record.blocks()) {
      if (block.file.database != location_.database || block.fork != Fork::kMain || !block.has_image())
        continue;
      const LocalFile file = location_.local(block.file, record.lsn());
      if (!keeps(file)) continue;
      Page page{};
      restore_page(block.image, page);
      if (DiskPage(page).is_heap()) pages_[file][block.number] = page;
    }
  }

  bool keeps(LocalFile file) const {
    if (only_) return file == *only_;
    bool is_followed = false;
    for_each_catalog([&]<class Row>(const Row&) { is_followed |= file.number == Row::kOid; });
    return is_followed;
  }
  const std::string& relation_map() const { return relation_map_; }
  const std::map<std::uint32_t, Page>& of(LocalFile file) { return pages_[file]; }

 private:
  DatabaseLocation location_;
  std::optional<LocalFile> only_;
  std::string relation_map_;
  std::map<LocalFile, std::map<std::uint32_t, Page>> pages_;
};

}  // namespace

// Only pg_class tells which files are the catalogs', and the template may be huge. So a catalog that VACUUM
// FULL has given a new file costs another look at the records.
std::optional<Catalog> read_copied_catalog(
    const BackupDatabase& database, const WalSource& wal, ClusterSource& source,
    const std::function<void(const ClusterHistory::ChunkVisitor&)>& for_each_chunk) {
  const auto collect = [&](std::optional<LocalFile> only) {
    CopiedPages pages({database.oid, database.tablespace}, only);
    Record record;
    for_each_chunk([&](const std::shared_ptr<const RecordChunk>& chunk) {
      wal.visit_chunk(*chunk, record, [&](const Record& next) {
        pages.take(next);
        return true;
      });
    });
    return pages;
  };
  CopiedPages usual = collect(std::nullopt);
  Catalog catalog;
  catalog.system_id = wal.archive.identity().system_id;
  catalog.major = wal.major().number;
  bool is_certain = true;
  read_catalog_rows(catalog, to_bytes(usual.relation_map()), [&](LocalFile file, const TupleVisitor& visit) {
    std::optional<CopiedPages> moved;
    if (!usual.keeps(file)) moved = collect(file);
    for (const auto& [block, page] : (moved ? *moved : usual).of(file)) {
      DiskPage(page).for_each_tuple([&](std::uint16_t, DiskTuple tuple) {
        const std::optional<bool> alive = source.is_alive(tuple);
        is_certain = is_certain && alive;
        if (alive == true) visit(tuple);
      });
    }
  });
  // At wal_level=minimal, the pages may not have been logged.
  if (!is_certain || catalog.all<ClassRow>().empty()) return std::nullopt;
  return catalog;
}

}  // namespace walsift
