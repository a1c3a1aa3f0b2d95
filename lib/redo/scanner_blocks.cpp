// What the scanner does with the records that change pages.

#include "redo/scanner.h"

namespace walsift {
namespace {

using Kind = TupleChange::Kind;

// Of a chunk, a later delete needs only the header, the value id and the sequence number.
constexpr std::size_t kChunkPrefix = 32;

bool holds_only_chunks(FileRole role) { return role == FileRole::kToast || role == FileRole::kLastingToast; }

bool may_hold_chunks(FileRole role) { return holds_only_chunks(role) || role == FileRole::kUnknown; }

}  // namespace

const FileUse& Scanner::own_file(const RelFile& file, Lsn lsn) {
  if (const auto found = files_.find(file); found != files_.end()) return found->second;
  FileUse use{.file = placement_.local(file, lsn)};
  const FileRole role = handler_.role(use.file);
  use.tag = static_cast<std::uint8_t>(role);
  if (role == FileRole::kSkip) {
    redo_.forget(use.file);  // its pages would be stale if it is ever followed again
  } else {
    use.redo = may_hold_chunks(role) ? FileUse::Redo::kImages : FileUse::Redo::kTuples;
    use.lends = !holds_only_chunks(role);
    use.reports_lack = role == FileRole::kRows;
    use.tuple_limit = holds_only_chunks(role) ? kChunkPrefix : HeapPage::kWholeTuples;
  }
  return files_[file] = use;
}

FileUse Scanner::use_of(const TouchedFile& file, Lsn lsn) {
  if (placement_.holds(file.file, lsn)) return own_file(file.file, lsn);
  return {.shows_records = file.file.database == Oid{} || is_below_horizon(file.oldest_writer)};
}

// With a reader that many databases share, each would go through the whole index again.
EditForecast Scanner::forecast(const ForecastRequest& request) {
  if (!options_.spares_memory || !full_page_writes_ || !reader_ || options_.feed != nullptr) return {};
  return {wal_, request, options_.end};
}

bool Scanner::is_below_horizon(Xid xid) const {
  return xid != Xid{} && widen(xid, near_xid_) < options_.start.horizon;
}

void Scanner::take_unfollowed(const Record& record) {
  const Oid database = record.blocks().front().file.database;
  if (database == Oid{}) {
    handler_.observe_shared(record);
  } else if (database != placement_.database && is_below_horizon(record.xid())) {
    foreign_xids_.insert(record.xid());
  }
}

void Scanner::take_changes(const FileUse& use, Kind kind, Xid xid, std::span<PendingChange> changes) {
  const FileRole role{use.tag};
  if (!holds_only_chunks(role)) log_rows(role, kind, xid, changes);
  if (may_hold_chunks(role) && options_.toast != nullptr) store_chunk(role, kind, xid, changes.front());
}

void Scanner::take_image(const FileUse& use, const Record& record, const PendingChange& image) {
  const FileRole role{use.tag};
  const DiskPage page(image.after);
  if (role == FileRole::kUnknown) log_copied_page(record, image);
  // CREATE DATABASE copies the files that a later catalog knows, one after the other.
  const bool is_copy = last_created_ == std::pair(record.blocks().front().file, record.xid());
  if (role == FileRole::kRows && logs_whole_pages(record) && !is_copy && page.last_offset() != 0)
    handler_.overwrite(record, use.file);
  if (!may_hold_chunks(role) || options_.toast == nullptr) return;
  if (!logs_whole_pages(record)) {
    options_.toast->put_image(use.file, page);
  } else if (options_.toast->put_copy(use.file, page, shelf_for(role, record.lsn()))) {
    copies_[use.file] = record.xid();
  }
}

inline void Scanner::log_rows(FileRole role, Kind kind, Xid xid, std::span<PendingChange> changes) {
  PendingChange& change = changes.front();
  ChangeLog& log = open_.open(xid, change.lsn);
  if (kind == Kind::kSpeculate || kind == Kind::kRetract) {
    log.speculation = kind == Kind::kSpeculate ? change.lsn : Lsn{};
    return;
  }
  if (kind == Kind::kConfirm && log.speculation != Lsn{}) change.lsn = std::exchange(log.speculation, {});
  if (role == FileRole::kCatalog) {
    log.changes_catalog = true;
    log.lacks_catalog_tuple |= std::ranges::any_of(changes, &PendingChange::lacks_tuple);
  }
  open_.append(log, changes);
}

// VACUUM FULL and CLUSTER also copy dead tuples that someone may still see. They hold the table exclusively
// and have judged every tuple, so a deleter that is not marked as aborted has committed, or is they.
void Scanner::log_copied_page(const Record& record, const PendingChange& image) {
  if (!logs_whole_pages(record) || record.xid() == Xid{}) return;
  ChangeLog& log = open_.open(record.xid(), record.lsn());
  open_.append(log, {.lsn = record.lsn(), .file = image.file, .kind = PendingChange::Kind::kCopiedPage});
  if (!options_.copied_rows) return;
  DiskPage(image.after).for_each_tuple([&](std::uint16_t offset, DiskTuple tuple) {
    if (tuple.has_deleter()) return;
    // 32 pages of at most 291 tuples fit the index.
    const auto index = static_cast<std::uint16_t>(image.index * 512 + offset);
    open_.append(log, {.lsn = record.lsn(),
                       .file = image.file,
                       .new_tid = {image.new_tid.block, offset},
                       .kind = PendingChange::Kind::kCopiedRow,
                       .index = index,
                       .after = tuple.logged()});
  });
}

Shelf Scanner::shelf_for(FileRole role, Lsn lsn) const {
  return role == FileRole::kLastingToast && lsn >= options_.lasting_from ? Shelf::kLasting : Shelf::kPassing;
}

void Scanner::store_chunk(FileRole role, Kind kind, Xid xid, const PendingChange& change) {
  if (kind == Kind::kInsert) {
    const auto chunk = parse_toast_chunk(change.after);
    if (!chunk) return;
    // Only its page tells which value a later delete ends.
    if (role == FileRole::kUnknown) redo_.keep_pages(change.file);
    options_.toast->put(change.file, *chunk, shelf_for(role, change.lsn), change.lsn);
    if (chunk->sequence == 0)
      add_to_runs(open_.open(xid, change.lsn).toast_added, {change.file, chunk->value});
  } else if ((kind == Kind::kDelete || kind == Kind::kRetract) && !change.before.empty()) {
    const Bytes values = Tuple(change.before).values();
    if (values.size() < 8 || load<std::uint32_t>(values.data() + 4) != 0) return;
    add_to_runs(open_.open(xid, change.lsn).toast_removed, {change.file, load<Oid>(values.data())});
  }
}

}  // namespace walsift
