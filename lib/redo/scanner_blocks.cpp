// What the scanner does with the records that change pages.

#include "pg/record/xlog.h"
#include "redo/scanner.h"

namespace walsift {
namespace {

using Kind = TupleChange::Kind;

// Of a chunk, a later delete needs only the header, the value id and the sequence number.
constexpr std::size_t kChunkPrefix = 32;

// An image that is logged for its own sake, not for a change or a hint.
bool logs_whole_pages(const Record& record) {
  return record.rmgr() == Rmgr::kXlog && xlog_op(record.info()) == XlogOp::kFpi;
}

}  // namespace

const Scanner::FileState& Scanner::find_file_state(const RelFile& file, Lsn lsn) {
  const auto [found, is_new] = files_.try_emplace(file);
  FileState& state = found->second;
  if (is_new && file.database == placement_.database) {
    state.file = placement_.local(file, lsn);
    state.role = handler_.role(state.file);
    if (state.role == FileRole::kSkip) {
      pages_.forget(state.file);  // they would be stale if it is ever followed again
    } else {
      state.pages = &pages_.file(state.file);
    }
  }
  last_file_ = file;
  last_state_ = &state;
  return state;
}

void Scanner::take_blocks(const Record& record) {
  if (record.blocks().empty()) return;
  const RelFile& file = record.blocks().front().file;
  const FileState& state = file_state(file, record.lsn());
  if (state.role == FileRole::kSkip) {
    if (file.database == Oid{}) handler_.observe_shared(record);
    if (file.database != placement_.database && file.database != Oid{} && record.xid() != Xid{} &&
        widen(record.xid(), near_xid_) < options_.start.horizon) {
      foreign_xids_.insert(record.xid());
    }
    return;
  }
  const bool holds_rows = state.role != FileRole::kToast && state.role != FileRole::kLastingToast;
  const bool holds_chunks = options_.toast != nullptr && (!holds_rows || state.role == FileRole::kUnknown);
  for (const TupleChange& change :
       replay_.apply(record, *state.pages, holds_rows ? HeapPage::kWholeTuples : kChunkPrefix)) {
    if (holds_rows) log_rows(record, state, change);
    if (holds_chunks) store_chunks(record, state, change);
  }
  pages_.trim();
}

void Scanner::log_rows(const Record& record, const FileState& state, const TupleChange& change) {
  if (change.kind == Kind::kImage) {
    if (state.role == FileRole::kUnknown) log_copied_page(record, state.file, change);
    // CREATE DATABASE copies the files that a later catalog knows, one after the other.
    const bool is_copy = last_created_ == std::pair(record.blocks().front().file, record.xid());
    if (state.role == FileRole::kRows && logs_whole_pages(record) && !is_copy &&
        DiskPage(change.after).last_offset() != 0)
      handler_.overwrite(record, state.file);
    return;
  }
  ChangeLog& log = open_.open(record.xid(), record.lsn());
  PendingChange pending{record.lsn(), state.file,   change.old_tid, change.new_tid,
                        {},           change.index, change.before,  change.after};
  switch (change.kind) {
    case Kind::kInsert: pending.kind = PendingChange::Kind::kInsert; break;
    case Kind::kUpdate: pending.kind = PendingChange::Kind::kUpdate; break;
    case Kind::kDelete: pending.kind = PendingChange::Kind::kDelete; break;
    case Kind::kSpeculate: log.speculation = record.lsn(); return;
    case Kind::kConfirm:
      pending.kind = PendingChange::Kind::kInsert;
      if (log.speculation != Lsn{}) pending.lsn = log.speculation;
      break;
    default: return;
  }
  if (state.role == FileRole::kCatalog) {
    log.changes_catalog = true;
    log.lacks_catalog_tuple |= pending.lacks_tuple();
  }
  open_.append(log, pending);
}

// VACUUM FULL and CLUSTER also copy dead tuples that someone may still see. They hold the table exclusively
// and have judged every tuple, so a deleter that is not marked as aborted has committed, or is they.
void Scanner::log_copied_page(const Record& record, LocalFile file, const TupleChange& change) {
  if (!logs_whole_pages(record) || record.xid() == Xid{}) return;
  ChangeLog& log = open_.open(record.xid(), record.lsn());
  open_.append(log, {.lsn = record.lsn(), .file = file, .kind = PendingChange::Kind::kCopiedPage});
  if (!options_.copied_rows) return;
  DiskPage(change.after).for_each_tuple([&](std::uint16_t offset, DiskTuple tuple) {
    if (tuple.has_deleter()) return;
    // 32 pages of at most 291 tuples fit the index.
    const auto index = static_cast<std::uint16_t>(change.index * 512 + offset);
    open_.append(log, {.lsn = record.lsn(),
                       .file = file,
                       .new_tid = {change.new_tid.block, offset},
                       .kind = PendingChange::Kind::kCopiedRow,
                       .index = index,
                       .after = tuple.logged()});
  });
}

void Scanner::store_chunks(const Record& record, const FileState& state, const TupleChange& change) {
  const LocalFile file = state.file;
  const bool lasts = state.role == FileRole::kLastingToast && record.lsn() >= options_.lasting_from;
  const Shelf shelf = lasts ? Shelf::kLasting : Shelf::kPassing;
  if (change.kind == Kind::kImage && logs_whole_pages(record)) {
    if (options_.toast->put_copy(file, DiskPage(change.after), shelf)) copies_[file] = record.xid();
  } else if (change.kind == Kind::kImage) {
    options_.toast->put_image(file, DiskPage(change.after));
  } else if (change.kind == Kind::kInsert) {
    const auto chunk = parse_toast_chunk(change.after);
    if (!chunk) return;
    state.pages->edited = true;  // only its page tells which value a later delete ends
    options_.toast->put(file, *chunk, shelf);
    if (chunk->sequence == 0)
      add_to_runs(open_.open(record.xid(), record.lsn()).toast_added, {file, chunk->value});
  } else if ((change.kind == Kind::kDelete || change.kind == Kind::kRetract) && !change.before.empty()) {
    const Bytes values = Tuple(change.before).values();
    if (values.size() < 8 || load<std::uint32_t>(values.data() + 4) != 0) return;
    add_to_runs(open_.open(record.xid(), record.lsn()).toast_removed, {file, load<Oid>(values.data())});
  }
}

}  // namespace walsift
