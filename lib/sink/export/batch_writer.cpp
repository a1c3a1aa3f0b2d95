#include "sink/export/batch_writer.h"

#include <algorithm>

#include "sink/export/output_names.h"
#include "sink/export/refills.h"

namespace walsift {
namespace {

constexpr std::size_t kMinBlockSize = 256 << 10;  // smaller ones compress badly
constexpr std::size_t kMinKeptBlockSize = 32 << 10;
// Readers work on row groups in parallel, and skip them by their bounds.
constexpr std::size_t kGroupRows = 120'000, kGroupSize = 8 << 20;
// Chunks that go end to end need not wait for a group, and a checkpoint then finds less to write.
constexpr std::size_t kAppendSize = 2 << 20;
constexpr std::size_t kMaxFileSize = 64 << 20;
constexpr std::size_t kMaxFileRows = 1'000'000;  // what ClickHouse makes one part of
constexpr std::size_t kMaxOpenDrafts = 128;
// They mostly wait for the disk, which serves several syncs at the cost of one.
constexpr unsigned kFileThreads = 5, kMaxEarlySyncs = 2;
// Further small files of a checkpoint share one sync of the file system. That also waits for what other
// programs have written, so it is no gain for a few.
constexpr std::size_t kMaxFilesSyncedAlone = 256;

}  // namespace

void ExportCounts::add(const ExportCounts& other) {
  rows += other.rows;
  files += other.files;
  bytes += other.bytes;
  steps += other.steps;
  unknown += other.unknown;
  for (const auto& [column, count] : other.inexact) inexact[column] += count;
  for (const auto& [table, count] : other.table_rows) table_rows[table] += count;
}

void BatchWriter::Tail::add(Block block) {
  size += block.size();
  if (blocks.empty() || block.size() >= kMinKeptBlockSize) blocks.emplace_back();
  memory -= blocks.back().memory();
  blocks.back().append(std::move(block));
  memory += blocks.back().memory();
}

Block BatchWriter::Tail::join() {
  if (blocks.size() == 1) return std::move(blocks.front());
  Block joined;
  joined.reserve_for(blocks);
  for (const Block& block : blocks) joined.append(block);
  return joined;
}

BatchWriter::BatchWriter(Folder folder, const FileFormat& format, TableFilter filter, ThreadPool& pool,
                         std::size_t memory, std::uint64_t last_number)
    : folder_(std::move(folder)),
      format_(format),
      memory_(memory),
      last_number_(last_number),
      converter_(std::move(filter)),
      file_threads_(kFileThreads),
      conversions_(pool, memory),
      encodings_(pool,
                 std::clamp<std::size_t>(memory / (16 * kMinBlockSize), 2, 2 * std::size_t{pool.threads()})),
      writes_(file_threads_, 64),
      early_syncs_(file_threads_, kMaxEarlySyncs) {}

void BatchWriter::submit_rows() {
  if (rows_.runs.empty()) return;
  const std::size_t begin = rows_.runs.front().begin, end = rows_.runs.back().end;
  conversions_.submit(*batch_, begin, end,
                      [this, batch = batch_, rows = std::exchange(rows_, {})](ChangeSlice& slice) {
                        return convert(*batch, rows, slice);
                      });
}

std::vector<BatchWriter::Converted> BatchWriter::convert(const ChangeBatch& batch, const PlannedRows& planned,
                                                         ChangeSlice& slice) {
  std::vector<Converted> results;
  for (ConvertedRows& rows : converter_.convert(batch, planned, slice)) {
    Chunk chunk;
    if (rows.block.size() >= kMinBlockSize)
      chunk = format_.encode(rows.destination->fields, std::exchange(rows.block, {}));
    results.push_back({std::move(rows), std::move(chunk)});
  }
  return results;
}

void BatchWriter::end_batch() {
  submit_rows();
  batch_.reset();
  while (conversions_.full() || conversions_.ready()) {
    for (Converted& rows : conversions_.take()) gather(std::move(rows));
  }
  while (encodings_.ready()) gather(encodings_.take());
  while (writes_.ready()) gather(writes_.take());
}

void BatchWriter::count(const ConvertedRows& rows) {
  if (rows.first_marker)
    staged_.first_markers.try_emplace(rows.destination->oid,
                                      FirstMarker{last_number_ + 1, *rows.first_marker});
  if (rows.has_later_versions) staged_.with_later_versions.insert(rows.destination->oid);
  for (const std::int16_t number : rows.stand_ins) staged_.stand_ins[rows.destination->oid].insert(number);
  staged_.counts.unknown += rows.unknown;
  for (std::size_t i = 0; i < rows.inexact.size(); ++i) {
    if (rows.inexact[i] == 0) continue;
    staged_.counts.inexact[rows.destination->name + "." + rows.destination->fields[i].name] +=
        rows.inexact[i];
  }
}

void BatchWriter::gather(Converted converted) {
  ConvertedRows& rows = converted.rows;
  if (rows.block.rows + converted.chunk.rows == 0) return;
  count(rows);
  OpenFile& file = open_[rows.destination->oid];
  if (!file.destination) file.first_commit = rows.first_commit;
  file.destination = rows.destination;
  if (converted.chunk.rows > 0) {
    if (file.tail.size > 0) encode_tail(file);
    // It keeps its place behind the blocks that are still being encoded.
    Encoded encoded{rows.destination->oid, rows.last_commit, std::move(converted.chunk)};
    if (encodings_.empty()) {
      gather(std::move(encoded));
    } else {
      encodings_.submit([done = std::make_shared<Encoded>(std::move(encoded))] { return std::move(*done); });
    }
  } else {
    open_memory_ -= file.tail.memory;
    file.tail.add(std::move(rows.block));
    file.tail_commit = rows.last_commit;
    open_memory_ += file.tail.memory;
    if (file.tail.size >= kMinBlockSize) encode_tail(file);
  }
  while (encodings_.full()) gather(encodings_.take());
  if (open_memory_ > memory_ / 2) free_memory();
}

void BatchWriter::park(Tail& tail) {
  for (const Block& block : std::exchange(tail.blocks, {})) parked_.park(block, tail.parked);
  open_memory_ -= std::exchange(tail.memory, 0);
}

void BatchWriter::unpark(Tail& tail) {
  if (tail.parked.empty()) return;
  tail.blocks.insert(tail.blocks.begin(), parked_.take(std::exchange(tail.parked, {})));
  tail.memory += tail.blocks.front().memory();
  open_memory_ += tail.blocks.front().memory();
}

void BatchWriter::encode_tail(OpenFile& file) {
  unpark(file.tail);
  open_memory_ -= file.tail.memory;
  encodings_.submit([this, to = file.destination, commit = file.tail_commit,
                     tail = std::make_shared<Tail>(std::exchange(file.tail, {}))] {
    return Encoded{to->oid, commit, format_.encode(to->fields, tail->join())};
  });
}

void BatchWriter::gather(Encoded encoded) {
  OpenFile& file = open_.at(encoded.table);
  ChunkGroup& group = file.group;
  open_memory_ += encoded.chunk.memory();
  group.chunk_memory += encoded.chunk.memory();
  group.chunk_rows += encoded.chunk.rows;
  group.chunks.push_back(std::move(encoded.chunk));
  file.chunk_commit = encoded.last_commit;
  const std::size_t size = file.draft && format_.joins_end_to_end() ? kAppendSize : kGroupSize;
  if (group.chunk_memory < std::min(size, memory_ / 8) && group.chunk_rows < kGroupRows) return;

  const bool has_room = file.drafted_rows + 2 * group.chunk_rows <= kMaxFileRows &&
                        file.drafted_size + 2 * group.chunk_memory <= std::min(kMaxFileSize, memory_ / 2);
  if (has_room && (file.draft || open_drafts_ < kMaxOpenDrafts)) {
    write_group(file);
  } else {
    // The tail stays, as blocks that are still being encoded come before it.
    OpenFile next{.destination = file.destination,
                  .tail = std::exchange(file.tail, {}),
                  .tail_commit = file.tail_commit};
    finish_file(std::exchange(file, std::move(next)));
  }
}

void BatchWriter::gather(Written written) {
  writing_memory_ -= written.memory;
  if (!written.entry) return early_syncs_.offer([draft = std::move(written.draft)] { draft->sync_early(); });
  ++staged_.counts.files;
  staged_.counts.rows += written.file.rows;
  staged_.counts.bytes += written.file.bytes;
  Entry& entry = staged_.entries[*written.entry];
  staged_.counts.table_rows[entry.oid] += written.file.rows;
  written.file.name = batch_file_name(entry.number, format_.extension);
  entry.action = std::move(written.file);
}

// Waits until one more write fits the budget, and returns the memory that it takes.
std::size_t BatchWriter::add_to_draft(OpenFile& file) {
  const std::size_t memory = file.group.memory();
  while (writes_.full() || (!writes_.empty() && writing_memory_ + memory > memory_ / 3))
    gather(writes_.take());
  open_memory_ -= memory;
  writing_memory_ += memory;
  if (!file.draft) {
    file.draft = std::make_shared<DraftFile>(folder_.draft(++drafts_), format_, file.destination);
    ++open_drafts_;
  }
  file.drafted_rows += file.group.chunk_rows;
  file.drafted_size += file.group.chunk_memory;
  file.draft->add(std::exchange(file.group, {}));
  return memory;
}

void BatchWriter::write_group(OpenFile& file) {
  const std::size_t memory = add_to_draft(file);
  writes_.submit([memory, draft = file.draft] {
    draft->write();
    return Written{.memory = memory, .draft = draft};
  });
}

void BatchWriter::finish_file(OpenFile file) {
  unpark(file.tail);
  open_memory_ -= file.tail.memory;
  file.group.tail = file.tail.join();
  open_memory_ += file.group.tail.memory();
  if (!file.draft && file.group.chunks.empty() && file.group.tail.rows == 0) return;
  const Lsn last_commit = file.group.tail.rows > 0 ? file.tail_commit : file.chunk_commit;
  const std::size_t memory = add_to_draft(file);
  --open_drafts_;
  const Destination& to = *file.destination;
  first_commits_.push_back(file.first_commit);
  staged_.entries.push_back({++last_number_, last_commit, to.oid, to.name, to.folder});
  const bool syncs = first_commits_.size() <= kMaxFilesSyncedAlone || memory >= kMinBlockSize;
  if (!syncs && !unsynced_in_) unsynced_in_ = File::open(folder_.staging());
  writes_.submit([memory, syncs, entry = staged_.entries.size() - 1, path = folder_.staged(last_number_),
                  draft = file.draft] { return Written{memory, entry, draft->finish(path, syncs)}; });
}

void BatchWriter::finish_conversions() {
  submit_rows();
  while (!conversions_.empty()) {
    for (Converted& rows : conversions_.take()) gather(std::move(rows));
  }
}

void BatchWriter::finish_encodings() {
  while (!encodings_.empty()) gather(encodings_.take());
}

// Takes the largest files first, and enough of them that this is rare.
void BatchWriter::free_memory() {
  finish_encodings();
  std::vector<std::pair<std::size_t, Oid>> sizes;
  sizes.reserve(open_.size());
  for (const auto& [table, file] : open_) sizes.emplace_back(file.group.memory() + file.tail.memory, table);
  std::ranges::sort(sizes, std::greater{});
  for (const auto& [size, table] : sizes) {
    if (open_memory_ <= memory_ / 3) return;
    if (OpenFile& file = open_.at(table); file.tail.memory > file.group.memory()) {
      park(file.tail);
    } else {
      finish_file(std::move(open_.extract(table).mapped()));
    }
  }
}

void BatchWriter::end_file(Oid table) {
  finish_conversions();
  if (!open_.contains(table)) return;
  finish_encodings();
  finish_file(std::move(open_.extract(table).mapped()));
}

void BatchWriter::add_step(Entry step) {
  end_file(step.oid);
  step.number = ++last_number_;
  staged_.entries.push_back(std::move(step));
  ++staged_.counts.steps;
}

void BatchWriter::end_files() {
  finish_conversions();
  finish_encodings();
  for (auto& [table, file] : open_) finish_file(std::move(file));
  open_.clear();
}

BatchWriter::Staged BatchWriter::flush() {
  end_files();
  while (!writes_.empty()) gather(writes_.take());
  early_syncs_.finish();
  if (const std::optional<File> folder = std::exchange(unsynced_in_, {})) sync_file_system(*folder);
  mark_refills(staged_.entries, std::exchange(first_commits_, {}));
  return std::exchange(staged_, {});
}

}  // namespace walsift
