#include "catalog/history/database_watch.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "pg/page/tuple.h"
#include "pg/record/database.h"
#include "pg/types/encoding.h"
#include "pg/types/type.h"

namespace walsift {
namespace {

constexpr std::size_t kSharedPagesMemory = 4 << 20;

struct DatabaseName {
  Oid database{};
  std::string name;
};

// Only the shared relation map says which file is pg_database's, and a snapshot does not have it. So its rows
// are known by their shape:  | oid | name : 64 | owner | encoding | ...  in 14 columns or more. The one other
// shared catalog that is as wide, pg_subscription, has no name in that place.
std::optional<DatabaseName> parse_database_name(Bytes bytes) {
  constexpr std::size_t kNameSize = 64, kEncodingOffset = 72, kMinColumns = 14;
  constexpr std::uint32_t kEncodings = 64;
  if (bytes.empty()) return std::nullopt;
  const Tuple tuple(bytes);
  const Bytes values = tuple.values();
  if (tuple.column_count() < kMinColumns || values.size() < kEncodingOffset + 4) return std::nullopt;
  const std::string_view padded = as_text(values.subspan(4, kNameSize));
  const std::size_t size = padded.find('\0');
  if (size == 0 || size == std::string_view::npos ||
      padded.find_first_not_of('\0', size) != std::string_view::npos ||
      load<std::uint32_t>(values.data() + kEncodingOffset) >= kEncodings) {
    return std::nullopt;
  }
  return DatabaseName{load<Oid>(values.data()), std::string(padded.substr(0, size))};
}

}  // namespace

DatabaseRowWatch::DatabaseRowWatch() : pages_(kSharedPagesMemory) {}

void DatabaseRowWatch::observe_shared(const Record& record) {
  using Kind = TupleChange::Kind;
  PageStore::FilePages& file = pages_.file({.number = record.blocks().front().file.number});
  for (const TupleChange& change : replay_.apply(record, file)) {
    const bool deletes = change.kind == Kind::kDelete;
    if (change.kind != Kind::kInsert && change.kind != Kind::kUpdate && !deletes) continue;
    const Bytes tuple = deletes ? change.before : change.after;
    const std::optional<DatabaseName> row = parse_database_name(tuple);
    if (!row) continue;
    DatabaseRowChange named{.lsn = record.lsn(),
                            .database = row->database,
                            .inserts = change.kind == Kind::kInsert,
                            .from = parse_database_name(change.before).value_or(DatabaseName{}).name,
                            .to = deletes ? "" : row->name,
                            .tuple = std::string(as_text(tuple))};
    if (named.from != named.to) open_.emplace(record.xid(), std::move(named));
  }
  pages_.trim();
}

std::vector<DatabaseRowChange> DatabaseRowWatch::ended(const XactEnd& end, bool committed) {
  if (open_.empty()) return {};
  std::vector<DatabaseRowChange> changes;
  const auto take = [&](Xid xid) {
    while (auto node = open_.extract(xid)) changes.push_back(std::move(node.mapped()));
  };
  take(end.xid);
  for (const Xid xid : end.subxids) take(xid);
  if (!committed) return {};
  std::ranges::sort(changes, {}, &DatabaseRowChange::lsn);
  return changes;
}

Error DatabaseWatch::Event::error() const {
  const std::string anew =
      "A database that has the name now needs a snapshot or backup of its own, and for an export a new "
      "folder.";
  return {"at " + lsn.text(), text,
          kind == Kind::kDropped
              ? worded("All its changes are there with <end> {}. {}", lsn.text(), anew)
              : worded("To stay with the first one, give its new name with <dbname>, and any snapshot "
                       "or backup from after the rename. {}",
                       anew)};
}

DatabaseWatch::DatabaseWatch(const Catalog& catalog, const std::string& name)
    : database_(catalog.placement.database), encoding_(catalog.database.encoding) {
  name_ = name.empty() ? shown(catalog.database.name) : name;
}

std::string DatabaseWatch::shown(const std::string& name) const {
  return to_utf8(*find_encoding(encoding_), name);
}

// ALTER DATABASE SET TABLESPACE logs the same record for the old files, but after its transaction.
std::optional<DatabaseWatch::Event> DatabaseWatch::observe(const Record& record) const {
  if (record.rmgr() != Rmgr::kDatabase || database_op(record) != DatabaseOp::kDrop || record.xid() == Xid{} ||
      parse_database_drop(record).database != database_) {
    return std::nullopt;
  }
  return Event{Event::Kind::kDropped, record.lsn(), fmt::format("the database \"{}\" was dropped", name_)};
}

std::vector<DatabaseWatch::Event> DatabaseWatch::ended(const XactEnd& end, Lsn lsn, bool committed) {
  std::vector<Event> events;
  for (const DatabaseRowChange& each : rows_.ended(end, committed)) {
    const std::string from = shown(each.from), to = shown(each.to);
    if (each.database != database_ && to == name_) {
      events.push_back({Event::Kind::kReplaced, lsn,
                        fmt::format("the name \"{}\" now means another database, which was {}", name_,
                                    from.empty() ? "created" : "renamed from \"" + from + '"')});
    } else if (each.database != database_ && from == name_) {
      events.push_back(
          {Event::Kind::kNamesake, lsn,
           fmt::format("another database had the name \"{}\" up to {}, and its changes are not read", name_,
                       lsn.text())});
    } else if (each.database == database_ && !from.empty() && !to.empty()) {
      events.push_back({Event::Kind::kRenamed, lsn,
                        fmt::format(R"(the database "{}" was renamed to "{}" at {})", from, to, lsn.text())});
    }
  }
  return events;
}

}  // namespace walsift
