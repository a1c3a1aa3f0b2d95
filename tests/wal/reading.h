#pragma once

#include "wal/reader.h"
#include "wal/wal_builder.h"

namespace walsift {

inline constexpr std::uint32_t kMegabyte = 1 << 20;

// A reader over a folder, and all that it has given so far.
struct Reading {
  explicit Reading(const ScratchFolder& folder, ReadOptions options = {}, unsigned threads = 2)
      : archive({.paths = {folder.path()}}),
        pool(threads),
        reader(archive, completed(std::move(options)), pool) {}

  ReadOptions completed(ReadOptions options) const {
    options.lineage = archive.lineage(std::nullopt);
    options.start = std::max(options.start, archive.begin(options.lineage));
    return options;
  }

  bool step() {
    const auto chunk = reader.next();
    if (!chunk) return false;
    for (const RawRecord& record : chunk->records) {
      records.push_back({record.lsn.value, std::string(as_text({record.data, record.size()}))});
    }
    return true;
  }

  // Goes on past damage.
  Reading& to_end() {
    while (true) {
      try {
        if (!step()) return *this;
      } catch (const WalError& error) {
        faults.emplace_back(error.fault, error.lsn.value);
        reader.skip_damage();
      }
    }
  }

  Archive archive;
  ThreadPool pool;
  RecordReader reader;
  std::vector<BuiltRecord> records;
  std::vector<std::pair<Fault, std::uint64_t>> faults;
};

inline std::vector<BuiltRecord> records_between(const WalBuilder& wal, std::uint64_t start,
                                                std::uint64_t end) {
  std::vector<BuiltRecord> records = wal.records();
  std::erase_if(records, [&](const BuiltRecord& record) { return record.lsn < start || record.lsn >= end; });
  return records;
}

}  // namespace walsift
