#include "inspect/common/relation_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/ascii.h"
#include "base/human.h"
#include "base/terminal.h"
#include "pg/record/storage.h"
#include "pg/record/xact.h"
#include "pg/types/quoted_name.h"
#include "rows/source/sources.h"

namespace walsift {
namespace {

FileNames read_file_names(const SourceOptions& source, const WalSource& wal, Lsn start, Lsn end,
                          CatalogWatcher* watcher, Landmarks& landmarks) {
  Sources sources(source, wal, {.lsn = start});
  landmarks = sources.landmarks(true);
  RolledCatalog catalog = sources.catalog_at(start);
  const FullXid near_xid = sources.near_xid();
  sources.close();
  return {std::move(catalog), near_xid, wal, start, end, watcher};
}

}  // namespace

RelationNames::RelationNames(const SourceOptions& source, const WalSource& wal, Lsn start, Lsn end,
                             CatalogWatcher* watcher)
    : files_(read_file_names(source, wal, start, end, watcher, landmarks_)) {
  for (const FileName* file : files_.all()) {
    const std::string relation = file->name.qualified();
    names_[file] = {.relation = relation,
                    .table = file->table_name.qualified(),
                    .printable = printable(relation),
                    .file = file};
  }
}

bool RelationNames::choose(const TablePattern& pattern) {
  bool any = false;
  for (auto& [file, name] : names_) {
    if (!matches_any(pattern, std::array{file->name, file->table_name}) &&
        !matches_any(pattern, file->ancestors))
      continue;
    name.chosen = true;
    any = true;
  }
  return any;
}

UsageError RelationNames::mismatch(const TablePattern& pattern) const {
  std::set<std::string> known, namesakes;  // a forgotten schema or pair of quotes is the usual mistake
  const auto note = [&](const RelationName& each) {
    const bool is_namesake = to_lower(each.name) == to_lower(pattern.name.text());
    (is_namesake ? namesakes : known).insert(quoted_name(each.schema) + "." + quoted_name(each.name));
  };
  for (const auto& [file, name] : names_) {
    note(file->name);
    std::ranges::for_each(file->ancestors, note);
  }
  const auto nearest = namesakes.empty()
                           ? nearest_name(pattern.text(), std::vector(known.begin(), known.end()))
                           : *namesakes.begin();
  std::string remedy = nearest ? fmt::format("Did you mean {}? ", *nearest) : "";
  if (const std::optional<Doubt>& doubt = files_.doubt())
    remedy += fmt::format("Its name may be unknown because {}. {}", doubt->cause, doubt->remedy);
  return UsageError(fmt::format("no table matches --table {} in this range", pattern.text()),
                    std::string(trim(remedy)));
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

TablePattern parse_table_pattern(const std::string& text) {
  const TableEntry entry = parse_table_entry(text);
  if (!entry.columns.empty() || entry.where) {
    throw UsageError("this command cannot choose by columns or by a condition",
                     "Give --table a name or a pattern, or use `walsift rows`.");
  }
  return entry.pattern;
}

bool matches_any(const TablePattern& pattern, std::span<const RelationName> names) {
  return std::ranges::any_of(
      names, [&](const RelationName& each) { return pattern.matches(each.schema, each.name); });
}

std::string file_text(const RelFile& file) {
  return fmt::format("{}/{}/{}", raw(file.tablespace), raw(file.database), raw(file.number));
}

std::optional<RelFile> parse_file(std::string_view text) {
  std::array<std::uint32_t, 3> numbers{};
  for (std::uint32_t& number : numbers) {
    if (&number != numbers.data()) {
      if (!text.starts_with('/')) return std::nullopt;
      text.remove_prefix(1);
    }
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (failure != std::errc{}) return std::nullopt;
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  }
  if (!text.empty()) return std::nullopt;
  return RelFile{Oid{numbers[0]}, Oid{numbers[1]}, Oid{numbers[2]}};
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
