#include "rows/source/table_reader.h"

#include <algorithm>
#include <numeric>

#include "rows/values/row_values.h"

namespace walsift {
namespace {

constexpr std::size_t kLoadBatchBytes = 1 << 20;
constexpr std::size_t kLoadBatchRows = 4096;
// A range's pages, and the changes for its rows if they are small.
constexpr std::size_t kMemoryPerRange = 4 << 20;
constexpr Oid kPastAllRelations{UINT32_MAX};

std::size_t ranges_ahead(const ThreadPool& pool, std::size_t memory) {
  return std::clamp<std::size_t>(memory / kMemoryPerRange, 1, 2 * std::size_t{pool.threads()});
}

std::size_t sum_of(const std::vector<std::uint32_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
}

std::uint64_t file_bytes(const std::optional<RelationPages>& file) {
  return file ? std::uint64_t{file->block_count()} * kBlockSize : 0;
}

// Whether its values fill the tuple as the table's columns would.
bool fits(const Table& table, DiskTuple tuple) {
  bool is_filled = false;
  damage_from([&] {
    const Tuple row(tuple.logged());
    if (row.column_count() > table.slots.size()) return;
    ValueWalker walker(row.values());
    for (std::size_t i = 0; i < row.column_count(); ++i) {
      if (!row.is_null(i)) walker.next(table.slots[i].storage);
    }
    is_filled = walker.at_end();
  });
  return is_filled;
}

}  // namespace

TableReader::TableReader(PageSource& pages, std::vector<Relation> relations, ThreadPool& pool,
                         std::size_t memory, RowAddress from)
    : pages_(pages),
      pool_(pool),
      memory_(memory),
      scans_(pool, ranges_ahead(pool, memory / 2)),
      fetches_(pool) {
  std::vector<RelFile> files;
  for (const Relation& relation : relations) {
    if (relation.table->oid < from.relation) continue;
    files.push_back(relation.file);
    if (relation.toast) files.push_back(*relation.toast);
  }
  announce_reading(pages, files);
  for (Relation& relation : relations) {
    if (relation.table->oid < from.relation) {
      sources_.push_back({std::move(relation)});
      given_.relation = sources_.size();
      continue;
    }
    if (relation.table->oid == from.relation) given_.row = from.row;
    Source source{.rows = RelationPages(pages, relation.file), .bytes_before = total_};
    source.rows->require_whole(relation.table->qualified_name());
    if (relation.toast) source.chunks.emplace(pages, *relation.toast, RelationPages::Content::kChunks);
    source.relation = std::move(relation);
    total_ += file_bytes(source.rows) + file_bytes(source.chunks);
    sources_.push_back(std::move(source));
  }
  submitted_ = given_ = skip_ends(given_);
}

TableReader::Cursor TableReader::skip_ends(Cursor cursor) const {
  while (cursor.relation < sources_.size() && cursor.row.block >= sources_[cursor.relation].block_count())
    cursor = {cursor.relation + 1};
  return cursor;
}

void TableReader::submit_scans() {
  while (!scans_.full() && submitted_.relation < sources_.size()) {
    const Cursor from = submitted_;
    const RelationPages& file = sources_[from.relation].rows.value();
    if (!ranges_) ranges_ = file.cutter();
    const BlockRange range = ranges_->cut(from.row.block, file.block_count());
    scans_.submit([this, from, range] { return scan(from, range); });
    submitted_ = skip_ends({from.relation, {range.end()}});
    if (submitted_.relation != from.relation) ranges_.reset();
  }
}

// The changes point into the range's own memory, so no tuple is copied.
TableReader::Scanned TableReader::scan(Cursor from, const BlockRange& range) const {
  const Source& source = sources_[from.relation];
  const Relation& relation = source.relation;
  const auto content = std::make_shared<RangeContent>();
  source.rows.value().read(range, *content);
  std::vector<LiveTuple> tuples = std::move(content->tuples);
  if (Losses* const losses = pages_.backup().losses()) {
    std::erase_if(tuples, [&](const LiveTuple& live) {
      if (fits(*relation.table, live.tuple)) return false;
      losses->add_block(relation.file, live.tid.block, "has rows that do not fit the table's columns");
      return true;
    });
  }
  const Lsn lsn{pages_.position().value - 1};

  Scanned scanned{range, content, {Piece{.rows = {.relation = from.relation}}}};
  std::size_t size = 0;
  for (auto live = std::ranges::lower_bound(tuples, from.row, {}, &LiveTuple::tid); live != tuples.end();
       ++live) {
    if (const auto& last = scanned.pieces.back().rows.batch;
        last && (size + last->large_bytes >= kLoadBatchBytes || last->changes.size() >= kLoadBatchRows)) {
      scanned.pieces.back().end = {from.relation, live->tid};
      scanned.pieces.push_back({.rows = {.relation = from.relation}});
      size = 0;
    }
    Piece& piece = scanned.pieces.back();
    if (!piece.rows.batch) {
      piece.rows.batch = std::make_shared<ChangeBatch>();
      piece.rows.batch->owned = {relation.table, content};
      piece.rows.batch->changes.reserve(
          std::min(kLoadBatchRows, static_cast<std::size_t>(tuples.end() - live)));
    }
    add_row(piece, relation, *live, lsn);
    size += live->tuple.bytes().size();
  }
  scanned.pieces.back().end = skip_ends({from.relation, {range.end()}});
  return scanned;
}

void TableReader::add_row(Piece& piece, const Relation& relation, const LiveTuple& live, Lsn lsn) {
  ChangeBatch& batch = *piece.rows.batch;
  Change& change = batch.changes.emplace_back();
  change.op = Op::kReload;
  change.commit.lsn = change.lsn = lsn;
  change.table = relation.table.get();
  change.new_tid = live.tid;
  change.after = live.tuple.logged();
  change.first_toast = static_cast<std::uint32_t>(batch.toast_values.size());
  for_each_toast_pointer(
      *change.table, change.after, [&](const ToastPointer& pointer, const Table::Slot& slot) {
        if (slot.column < 0 || !relation.wanted_columns[static_cast<std::size_t>(slot.column)]) return;
        batch.toast_values.push_back({pointer.toast_relation, pointer.value});
        batch.large_bytes += pointer.raw_size;
        piece.value_sizes.push_back(pointer.stored_size);
        ++change.toast_count;
      });
}

// A value that the TOAST file lacks is taken out of the batch, which declares it unknown.
void TableReader::fetch_values(Piece& piece, const ToastIndex* index) {
  ChangeBatch& batch = *piece.rows.batch;
  batch.bytes = Arena(sum_of(piece.value_sizes));
  std::vector<ToastIndex::Wanted> wanted;
  for (const std::uint32_t size : piece.value_sizes)
    wanted.push_back({batch.toast_values[wanted.size()].id, {batch.bytes.allocate(size), size}});
  if (index != nullptr) index->fetch(wanted);

  const std::vector<ToastValue> values = std::exchange(batch.toast_values, {});
  for (Change& change : batch.changes) {
    const std::uint32_t first = change.first_toast, end = first + change.toast_count;
    change.first_toast = static_cast<std::uint32_t>(batch.toast_values.size());
    for (std::uint32_t i = first; i < end; ++i) {
      if (wanted[i].is_found) {
        batch.toast_values.push_back({values[i].relation, values[i].id, wanted[i].out});
      } else {
        change.has_unknown = true;
        --change.toast_count;
      }
    }
  }
}

void TableReader::drop_incomplete_rows(Rows& rows) const {
  std::erase_if(rows.batch->changes, [&](const Change& row) {
    if (row.has_unknown) {
      pages_.backup().losses()->add_block(sources_[rows.relation].relation.file, row.new_tid.block,
                                          "has rows whose large values are lost");
    }
    return row.has_unknown;
  });
  if (rows.batch->changes.empty()) rows.batch.reset();
}

// A TOAST file is not read before a row points into it. The rows before that one go first, so that they do
// not wait for a large index.
bool TableReader::prepare_index(std::size_t relation) {
  if (indexed_relation_ != relation) {
    if (!fetches_.empty()) return false;
    indexed_relation_ = relation;
    index_.reset();
    if (const auto& chunks = sources_[relation].chunks)
      index_ = std::make_unique<ToastIndex>(*chunks, pool_, ranges_ahead(pool_, memory_ / 4), memory_ / 4);
  }
  if (index_ && !index_->is_built()) index_->build_more();
  return !index_ || index_->is_built();
}

// False if none can be submitted now.
bool TableReader::submit_piece() {
  if (pieces_.empty()) {
    submit_scans();
    if (scans_.empty() || (!scans_.ready() && fetches_.ready())) return false;
    Scanned scanned = scans_.take();
    submit_scans();
    check_.take(scanned.range, scanned.content->stored);
    std::ranges::move(scanned.pieces, std::back_inserter(pieces_));
  }
  const Piece& first = pieces_.front();
  if (!first.value_sizes.empty() && !prepare_index(first.rows.relation)) return false;
  fetching_bytes_ += sum_of(first.value_sizes);
  fetches_.submit([index = index_.get(), piece = std::move(pieces_.front())]() mutable {
    if (!piece.value_sizes.empty()) fetch_values(piece, index);
    return std::move(piece);
  });
  pieces_.pop_front();
  return true;
}

TableReader::Rows TableReader::next() {
  const auto has_room = [this] {
    return fetches_.empty() || (!fetches_.full() && fetching_bytes_ > 0 && fetching_bytes_ < memory_ / 4);
  };
  while (has_room() && submit_piece()) {
  }
  if (fetches_.empty()) return {};
  Piece piece = fetches_.take();
  fetching_bytes_ -= sum_of(piece.value_sizes);
  given_ = piece.end;
  if (!piece.value_sizes.empty() && pages_.backup().losses() != nullptr) drop_incomplete_rows(piece.rows);
  return std::move(piece.rows);
}

RowAddress TableReader::position() const {
  if (is_done()) return {kPastAllRelations};
  return {sources_[given_.relation].relation.table->oid, given_.row};
}

std::vector<const Table*> TableReader::unfinished() const {
  std::vector<const Table*> tables;
  for (const Source& source : std::span(sources_).subspan(given_.relation)) {
    if (source.block_count() > 0) tables.push_back(source.relation.table.get());
  }
  return tables;
}

// Making a TOAST file's index counts as a quarter of the work on it.
std::uint64_t TableReader::done() const {
  if (is_done()) return total_;
  const Source& source = sources_[given_.relation];
  const std::uint64_t indexed = index_ && indexed_relation_ == given_.relation
                                    ? std::uint64_t{index_->built_blocks()} * kBlockSize / 4
                                    : 0;
  const std::uint64_t per_block =
      (file_bytes(source.rows) + file_bytes(source.chunks) * 3 / 4) / source.block_count();
  return source.bytes_before + indexed + per_block * given_.row.block;
}

}  // namespace walsift
