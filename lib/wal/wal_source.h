// What a pass over the WAL starts from. Every pass that is made through it feeds the index.
#pragma once

#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "base/memory_shares.h"
#include "wal/reader.h"

namespace walsift {

// The next record after a segment switch starts this far into its segment.
inline constexpr std::uint64_t kLongPageHeaderSize = 40;

// One lineage of an archive, and the means to read it as often as needed.
struct WalSource {
  const Archive& archive;
  Lineage lineage;
  ThreadPool& pool;
  std::size_t memory;  // for all that one pass over it keeps

  const Major& major() const { return *archive.identity().major; }
  std::string segment_name(Lsn lsn) const { return archive.segment_name(lineage, lsn); }

  ReadOptions read_options(Lsn start, Lsn end, std::initializer_list<Rmgr> rmgrs) const {
    ReadOptions options{
        .lineage = lineage, .start = start, .end = end, .rmgrs = {}, .memory = kReadingShare.of(memory)};
    options.indexes = true;
    for (const Rmgr rmgr : rmgrs) options.rmgrs.set(static_cast<std::size_t>(rmgr));
    return options;
  }

  // Decodes one of the chunk's records into `record` for `visit`. Errors get the record's place.
  decltype(auto) visit_record(const RecordChunk& chunk, RawRecord raw_record, Record& record,
                              auto&& visit) const {
    try {
      record.decode(raw_record, major());
      return visit(std::as_const(record));
    } catch (Error& error) {
      error.locate(place_text(chunk.file, raw_record.lsn));
      throw;
    }
  }

  // Calls `visit` until it returns false, and returns whether it never did.
  bool visit_chunk(const RecordChunk& chunk, Record& record, auto&& visit) const {
    for (const RawRecord raw_record : chunk.records) {
      if (!visit_record(chunk, raw_record, record, visit)) return false;
    }
    return true;
  }

  // For a pass that needs no record with a block. The index has the others, so little or nothing is read.
  ReadOptions control_options(Lsn start, Lsn end, std::initializer_list<Rmgr> rmgrs) const {
    ReadOptions options = read_options(start, end, rmgrs);
    options.follows = [](const TouchedFile&, Lsn) { return false; };
    return options;
  }

  void for_each_record(Lsn start, Lsn end, std::initializer_list<Rmgr> rmgrs, auto&& visit) const {
    for_each_record(read_options(start, end, rmgrs), visit);
  }

  // `visit` may still get some records with blocks.
  void for_each_control_record(Lsn start, Lsn end, std::initializer_list<Rmgr> rmgrs, auto&& visit) const {
    for_each_record(control_options(start, end, rmgrs), visit);
  }

  void for_each_record(ReadOptions options, auto&& visit) const {
    RecordReader reader(archive, std::move(options), pool);
    Record record;
    while (const auto chunk = reader.next()) {
      if (!visit_chunk(*chunk, record, visit)) return;
    }
  }
};

}  // namespace walsift
