#include "export/batch_writer.h"

#include <algorithm>

#include "base/crc32c.h"
#include "export/names.h"

namespace walsift {
namespace {

constexpr std::size_t kMinBlockSize = 256 << 10;  // smaller ones compress badly
constexpr std::size_t kMaxFileSize = 64 << 20;
constexpr std::size_t kMaxFileRows = 1'000'000;  // what ClickHouse makes one part of
// They mostly wait for the disk, which serves several syncs at the cost of one.
constexpr unsigned kFileThreads = 5;

BatchFile write_file(const std::string& path, const FileFormat& format, std::span<const Field> fields,
                     std::span<const Chunk> chunks) {
  constexpr std::size_t kWriteSize = 256 << 10;
  File file = File::create(path);
  BatchFile batch;
  Buffer pending;
  const auto flush = [&] {
    file.write(pending.bytes());
    batch.crc32c = extend_crc32c(batch.crc32c, pending.bytes());
    batch.bytes += pending.size();
    pending.clear();
  };
  format.join(fields, chunks, [&](Bytes bytes) {
    pending.append(bytes);
    if (pending.size() >= kWriteSize) flush();
  });
  flush();
  file.sync();
  for (const Chunk& chunk : chunks) batch.rows += chunk.rows;
  return batch;
}

}  // namespace

void ExportCounts::add(const ExportCounts& other) {
  rows += other.rows;
  files += other.files;
  bytes += other.bytes;
  steps += other.steps;
  unknown += other.unknown;
  for (const auto& [column, count] : other.inexact) inexact[column] += count;
}

BatchWriter::BatchWriter(Folder folder, const FileFormat& format, TableFilter filter, ThreadPool& pool, std::size_t memory,
                         std::uint64_t last_number)
    : folder_(std::move(folder)),
      format_(format),
      memory_(memory),
      last_number_(last_number),
      converter_(std::move(filter)),
      file_threads_(kFileThreads),
      conversions_(pool),
      encodings_(pool),
      writes_(file_threads_, 64) {}

void BatchWriter::submit_runs() {
  if (runs_.empty()) return;
  conversions_.submit([this, batch = batch_, runs = std::exchange(runs_, {})] { return converter_.convert(*batch, runs); });
}

void BatchWriter::end_batch() {
  submit_runs();
  batch_.reset();
  while (conversions_.full() || conversions_.ready()) {
    for (ConvertedRows& rows : conversions_.take()) gather(std::move(rows));
  }
  while (encodings_.ready()) gather(encodings_.take());
  while (writes_.ready()) gather(writes_.take());
}

void BatchWriter::count(const ConvertedRows& rows) {
  staged_.counts.unknown += rows.unknown;
  for (std::size_t i = 0; i < rows.inexact.size(); ++i) {
    if (rows.inexact[i] == 0) continue;
    staged_.counts.inexact[rows.destination->name + "." + rows.destination->fields[i].name] += rows.inexact[i];
  }
}

void BatchWriter::gather(ConvertedRows rows) {
  if (rows.block.rows == 0) return;
  count(rows);
  OpenFile& file = open_[rows.destination->oid];
  file.destination = rows.destination;
  open_memory_ -= file.tail.memory();
  file.tail.append(std::move(rows.block));
  file.tail_commit = rows.last_commit;
  if (file.tail.size() < kMinBlockSize) {
    open_memory_ += file.tail.memory();
  } else {
    encodings_.submit([this, to = rows.destination, commit = rows.last_commit,
                       block = std::make_shared<Block>(std::exchange(file.tail, {}))] {
      return Encoded{to->oid, commit, format_.encode(to->fields, *block)};
    });
    if (encodings_.full()) gather(encodings_.take());
  }
  if (open_memory_ > memory_ / 2) free_memory();
}

void BatchWriter::gather(Encoded encoded) {
  OpenFile& file = open_.at(encoded.table);
  open_memory_ += encoded.chunk.memory();
  file.chunk_memory += encoded.chunk.memory();
  file.chunk_rows += encoded.chunk.rows;
  file.chunk_commit = encoded.last_commit;
  file.chunks.push_back(std::move(encoded.chunk));
  if (file.chunk_memory < std::min(kMaxFileSize, memory_ / 4) && file.chunk_rows < kMaxFileRows) return;
  // The tail stays, as blocks that are still being encoded come before it.
  write({file.destination, std::exchange(file.chunks, {}), std::exchange(file.chunk_rows, 0),
         std::exchange(file.chunk_memory, 0), file.chunk_commit});
}

void BatchWriter::gather(Written written) {
  writing_memory_ -= written.memory;
  ++staged_.counts.files;
  staged_.counts.rows += written.file.rows;
  staged_.counts.bytes += written.file.bytes;
  Entry& entry = staged_.entries[written.entry];
  written.file.name = batch_file_name(entry.number, format_.extension);
  entry.action = std::move(written.file);
}

void BatchWriter::write(OpenFile file) {
  const std::size_t memory = file.memory();
  open_memory_ -= memory;
  if (file.chunks.empty() && file.tail.rows == 0) return;
  while (writes_.full() || (!writes_.empty() && writing_memory_ + memory > memory_ / 3)) gather(writes_.take());
  writing_memory_ += memory;
  const Destination& to = *file.destination;
  const Lsn last_commit = file.tail.rows > 0 ? file.tail_commit : file.chunk_commit;
  staged_.entries.push_back({++last_number_, last_commit, to.oid, to.name, to.folder});
  writes_.submit([this, memory, entry = staged_.entries.size() - 1, path = folder_.staged(last_number_),
                  content = std::make_shared<OpenFile>(std::move(file))] {
    const std::vector<Field>& fields = content->destination->fields;
    if (content->tail.rows > 0) content->chunks.push_back(format_.encode(fields, content->tail));
    return Written{entry, memory, write_file(path, format_, fields, content->chunks)};
  });
}

void BatchWriter::finish_conversions() {
  submit_runs();
  while (!conversions_.empty()) {
    for (ConvertedRows& rows : conversions_.take()) gather(std::move(rows));
  }
}

void BatchWriter::finish_encodings() {
  while (!encodings_.empty()) gather(encodings_.take());
}

// Ends the largest files first, and enough of them that this is rare.
void BatchWriter::free_memory() {
  finish_encodings();
  std::vector<std::pair<std::size_t, Oid>> sizes;
  sizes.reserve(open_.size());
  for (const auto& [table, file] : open_) sizes.emplace_back(file.memory(), table);
  std::ranges::sort(sizes, std::greater{});
  for (const auto& [size, table] : sizes) {
    if (open_memory_ <= memory_ / 3) return;
    write(std::move(open_.extract(table).mapped()));
  }
}

void BatchWriter::end_file(Oid table) {
  finish_conversions();
  if (!open_.contains(table)) return;
  finish_encodings();
  write(std::move(open_.extract(table).mapped()));
}

void BatchWriter::add_step(Entry step) {
  end_file(step.oid);
  step.number = ++last_number_;
  staged_.entries.push_back(std::move(step));
  ++staged_.counts.steps;
}

BatchWriter::Staged BatchWriter::flush() {
  finish_conversions();
  finish_encodings();
  for (auto& [table, file] : open_) write(std::move(file));
  open_.clear();
  while (!writes_.empty()) gather(writes_.take());
  return std::exchange(staged_, {});
}

}  // namespace walsift
