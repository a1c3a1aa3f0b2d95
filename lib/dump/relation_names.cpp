#include "dump/relation_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"
#include "base/terminal.h"
#include "filter/table_entry.h"
#include "rmgr/storage.h"
#include "rmgr/xact.h"

namespace walsift {

RelationNames::RelationNames(Snapshot snapshot, const WalSource& wal, Lsn start, Lsn end)
    : database_name_(snapshot.catalog.database.name), files_(std::move(snapshot), wal, start, end) {
  for (const FileName* file : files_.all()) {
    const std::string relation = file->name.qualified();
    names_[file] = {
        .relation = relation, .table = file->table_name.qualified(), .printable = printable(relation)};
  }
}

void RelationNames::choose(const std::string& pattern) {
  const TableEntry entry = parse_table_entry(pattern);
  if (!entry.columns.empty() || entry.where) {
    throw Error("records cannot be chosen by columns or by a condition",
                "Give --table a name or a pattern, or use `walsift rows`.");
  }
  const auto matches = [&](const RelationName& name) {
    return entry.pattern.matches(name.schema, name.name);
  };
  bool any = false;
  for (auto& [file, name] : names_) {
    if (!matches(file->name) && !matches(file->table_name)) continue;
    name.chosen = true;
    any = true;
  }
  if (any) return;
  std::vector<std::string> known;
  known.reserve(names_.size());
  for (const auto& [file, name] : names_) known.push_back(name.relation);
  std::ranges::sort(known);
  const std::optional<std::string> nearest = nearest_name(entry.pattern.text(), known);
  throw Error(
      fmt::format("no relation with a file of its own matches {} in this range", entry.pattern.text()),
      nearest ? fmt::format("Did you mean {}?", *nearest) : "For a partitioned table, name its partitions.");
}

bool RelationNames::touches_chosen(const Record& record) const {
  const auto is_chosen = [&](const RelFile& file) {
    const Name* const name = find(file, record.lsn());
    return name != nullptr && name->chosen;
  };
  const Packed<RelFile> managed = files_managed_by(record);
  return std::ranges::any_of(record.blocks(), is_chosen, &BlockRef::file) ||
         std::any_of(managed.begin(), managed.end(), is_chosen);
}

Packed<RelFile> files_managed_by(const Record& record) {
  if (record.rmgr() == Rmgr::kStorage) {
    const StorageOp op = storage_op(record.info());
    ByteCursor in(record.main());
    if (op == StorageOp::kTruncate) in.skip(4, "block count");
    if (op == StorageOp::kCreate || op == StorageOp::kTruncate) return {in, 1, "file"};
  }
  if (record.rmgr() == Rmgr::kTransaction) {
    const XactOp op = xact_op(record.info());
    if (is_commit(op) || is_abort(op)) return parse_xact_end(record).dropped_files;
  }
  return {};
}

}  // namespace walsift
