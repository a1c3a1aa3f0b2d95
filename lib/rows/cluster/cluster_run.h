// The driver of a run over several databases. One reader feeds a decoder for each. When a decoder has a need,
// all of them halt where they are. The next scan starts where the earliest one wants it to, and each passes
// over what it has had.
#pragma once

#include <set>

#include "base/memory_shares.h"
#include "redo/database_router.h"
#include "rows/cluster/chosen_cluster.h"
#include "rows/cluster/database_decoder.h"
#include "rows/follower.h"
#include "rows/source/snapshot_source.h"

namespace walsift {

class ClusterRun {
 public:
  ClusterRun(Archive& archive, const DecodeOptions& options, const DatabaseChoice& choice, ThreadPool& pool,
             ChangeSink& sink)
      : archive_(archive),
        options_(options),
        choice_(choice),
        sink_(sink),
        wal_{archive, archive.lineage(options.range.timeline), pool, kPassShare.of(options.memory)} {}

  DecodeSummary run();

 private:
  // In cluster_run_databases.cpp
  void prepare();
  void open_first_databases(const StartPoint& records);
  void roll_catalogs_to_start(const std::vector<const DatabaseLife*>& chosen);
  DatabaseDecoder& add_decoder(const DatabaseLife& life, const StartPoint& records, Lsn next);
  void begin();
  void take_event(const ClusterHistory::Event& event);
  void open_later_database(const DatabaseLife& life, Lsn lsn);

  // Returns whether it has halted short of the end.
  bool scan();
  void start_scan();
  void connect(DatabaseDecoder& decoder);
  void feed(DatabaseDecoder& decoder, const std::shared_ptr<const RecordChunk>& part);
  // Returns whether all are loaded.
  bool load();
  // Reads what there is. Returns false if it has halted.
  bool read(Lsn end);
  void open_reader(Lsn end);
  void observe(const Record& record);

  // Returns whether to scan again.
  bool meet_need();
  bool meet_in(const std::function<bool(DatabaseDecoder&)>& is_concerned);
  void meet_damage(const need::SoundWal& need);

  void save(Lsn next);
  void finish();

  ClusterHistory& cluster() { return cluster_.value(); }
  bool is_halted() const { return need_ || !behind_.empty(); }
  bool stop_requested() const { return options_.stop != nullptr && *options_.stop; }

  Archive& archive_;
  const DecodeOptions& options_;
  const DatabaseChoice& choice_;
  ChangeSink& sink_;
  WalSource wal_;
  Sources sources_{options_.source, wal_, BackupNeed::of(options_)};
  DecodeSummary summary_{.listener = options_.warn, .limits_warnings = !options_.follow};
  BatchMerger merger_{sink_};
  Landmarks landmarks_;
  FullXid near_xid_{};
  std::optional<ArchiveMap> map_;
  std::optional<Follower> follower_;
  Witnesses witnesses_;

  std::unique_ptr<ClusterSource> source_;
  std::optional<ClusterHistory> cluster_;
  std::size_t events_done_ = 0;
  std::map<Oid, DatabaseDecoder> decoders_;
  std::size_t at_start_ = 0;  // how many of those

  Lsn first_scan_, end_;
  Lsn position_;  // every decoder that is not behind has been fed the records before this
  Lsn next_;      // after the last commit that was routed
  std::optional<DatabaseRouter> router_;
  std::optional<RecordReader> reader_;
  Lsn reader_end_;
  std::optional<Need> need_;
  std::set<Oid> behind_;  // the decoders that want earlier records
  std::set<Oid> unloaded_;
  DatabaseDecoder* speaker_ = nullptr;  // the one that may have given out a part of a transaction
};

}  // namespace walsift
