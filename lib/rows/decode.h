// The stream of one database's committed changes: what a caller asks for, and what its sink is given.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "rows/change.h"
#include "rows/tables/selection.h"
#include "storage/archive/archive.h"
#include "storage/backup/backup_options.h"
#include "wal/range/commit_range.h"

namespace walsift {

// Where the catalog, and with a base backup also old TOAST values and the initial load, come from.
struct SourceOptions {
  std::string snapshot_path;
  BackupOptions backups;
  std::string database;
  bool trust_catalog = false;
  std::string dsn;                   // of a server to take the snapshot from, in place of a file
  std::optional<MoneyFormat> money;  // in place of what the sources say
  bool money_as_in_c = false;        // for scripts: that spelling gives the stored value on any server
  // If not 0, it says which database is meant, whatever becomes of its name. The caller must end the range at
  // its drop.
  Oid database_oid{};

  bool has_snapshot() const { return !snapshot_path.empty() || !dsn.empty(); }
  bool given() const { return has_snapshot() || backups.given(); }
};

// The cluster and database whose changes are decoded.
struct SourceIdentity {
  std::uint64_t system_id = 0;
  int major = 0;
  Oid database{};
  std::string database_name;
};

// Records of the WAL that led to a position.
struct Witness {
  struct Mark {
    Lsn lsn;  // 0 for none
    std::uint32_t crc = 0;

    bool operator==(const Mark&) const = default;
  };

  Mark last;        // mostly a commit, which has its time to the microsecond
  Mark checkpoint;  // stands in for it if it lies before the restart point, and so may be pruned

  bool operator==(const Witness&) const = default;
};

// All that a later run needs in order to go on after the changes that a sink has consumed.
struct ResumePoint {
  Lsn next;                                  // every commit before this is done
  Lsn restart;                               // the oldest WAL that going on will read
  Timeline timeline = 0;                     // of the last byte before `next`
  std::shared_ptr<const std::string> state;  // for the decoder alone; the same object while it is unchanged
  Witness witness;
  const BindingsByTable* bindings = nullptr;  // only while `save` runs: what the next run's selection holds
};

class LoadKeeper;
class RecordFeed;
class ValueChoice;

struct DecodeOptions {
  SourceOptions source;
  CommitRange range;
  Selection selection;
  std::size_t memory = std::size_t{512} << 20;  // a quarter of it is left to the sink

  bool initial_load = false;      // begin with the base backup's rows, as kReload
  bool start_after_gaps = false;  // move the default start past transactions that began before the WAL
  // VACUUM FULL and CLUSTER move rows. If this is set, they are reported: as rewrites for the tables that it
  // accepts, else as DdlAction::kMove. It runs ahead of the sink, so it must depend on the table alone.
  std::function<bool(const Table&)> tracks_addresses;

  // A commit that has changed only the catalog gives a kDdl with no table and no notice.
  bool tells_empty_commits = false;
  // A logical message gives a kDdl with no table, whose notice has only that.
  bool tells_messages = false;
  bool saves_position = false;  // a later run will go on from the sink's last `save`; `values` implies it

  bool follow = false;                           // at the end of the WAL, wait for more
  const std::atomic<bool>* stop = nullptr;       // once true, the run ends after the current transaction
  std::function<void(const std::string&)> warn;  // hears each of the summary's warnings as it arises

  // Where the large values are kept that a later run will need, and which those are.
  struct Values {
    std::string folder;
    std::shared_ptr<ValueChoice> choice;
    Lsn position;            // the export's
    bool of_reload = false;  // the selected tables' values replace their earlier ones, when the run succeeds
  };
  std::optional<Values> values;
  LoadKeeper* load_keeper =
      nullptr;                 // saves an initial load as it goes, so that a later run can go on with it
  RecordFeed* feed = nullptr;  // of a reader that several databases share
  std::optional<ResumePoint> resume;
  // The tables that were loaded after the first run, by their root's oid. Commits before the LSN give none of
  // their rows.
  std::map<Oid, Lsn> loaded_at;
};

// What the first change finds.
struct DecodeStart {
  SourceIdentity identity;
  Lsn start;
  std::vector<std::shared_ptr<const Table>> tables;  // every user table, selected or not
  std::vector<std::shared_ptr<const Table>> selected;
  std::optional<std::string> range_warning;  // told at once, as a run that follows has no end
  std::uint64_t commits_left_out = 0;        // as in the summary
};

// Receives the changes, on the thread that called `decode_changes`. It hands heavy work to the pool.
class ChangeSink {
 public:
  virtual ~ChangeSink() = default;

  virtual void begin(const DecodeStart& /*start*/) {}
  virtual void consume(std::shared_ptr<const ChangeBatch> batch) = 0;
  // Whether it reads batches through a ChangeWalker, which spares this thread the rows of large statements.
  virtual bool takes_sequels() const { return false; }
  // Asked before more WAL or a backup is read for a change's large values. False if they make no difference
  // to the sink, and then they stay unknown. It runs ahead of `consume`, so it must depend on the change
  // alone.
  virtual bool misses_unknowns(const ChangeBatch& /*batch*/, const Change& /*change*/) { return true; }

  // Asked after each batch, and while waiting for WAL. True brings a `save` when the current
  // transaction ends.
  virtual bool save_due() { return false; }
  // May come just before a `save`. What the sink starts to write reaches the disk along with the TOAST store.
  virtual void prepare_save() {}
  // All that was consumed is whole transactions. When this returns it must be durable, as the TOAST store
  // then forgets what only they needed. Also called at the end, and before an Error that splits no
  // transaction.
  virtual void save(const ResumePoint& /*point*/) {}

  // True once it lacks something that only its owner can supply. It has then dropped all that it was given
  // since the last `save`, and takes no more. The run ends with the current transaction, and saves nothing.
  virtual bool has_halted() const { return false; }
  // With `follow`: all the WAL that there is has been consumed, so nothing should be held back.
  virtual void idle() {}
  // With `follow`: when it wants `idle` and `save_due` again. Until then, more changes would only wait in it.
  virtual std::optional<std::chrono::steady_clock::time_point> next_deadline() const { return std::nullopt; }

  // Called about once a segment.
  virtual void progress(Lsn /*read*/, Lsn /*end*/) {}
  // During an initial load, in bytes of the tables.
  virtual void load_progress(std::uint64_t /*done*/, std::uint64_t /*total*/) {}
};

struct DecodeSummary {
  Lsn start, end;
  std::optional<Timestamp> since, until;  // as they were asked for
  std::uint64_t transactions = 0;
  std::uint64_t rows = 0;
  std::uint64_t rows_with_unknowns = 0;
  std::uint64_t gaps = 0;
  std::uint64_t commits_left_out = 0;  // before the default start
  bool trusted_catalog = false;        // some definition could not be proven
  std::vector<std::string> warnings;
  // The tables that were asked for and whose rows the WAL did not hold, with whether that is still so.
  std::map<Oid, bool> unshown;
  std::function<void(const std::string&)> listener;  // as DecodeOptions::warn
  bool limits_warnings = true;                       // not in a run that has no end

  void warn(std::string warning);  // once each
  void declare_unshown(Oid table, std::string warning);
  bool complete() const {
    return rows_with_unknowns == 0 && gaps == 0 && unshown.empty() && !trusted_catalog;
  }
};

// Rebuilds the committed changes of one database and gives them to `sink`, each exactly once.
DecodeSummary decode_changes(Archive& archive, const DecodeOptions& options, ThreadPool& pool,
                             ChangeSink& sink);

// What `decode_changes` would begin with. It decodes no change.
DecodeStart find_start(Archive& archive, DecodeOptions options, ThreadPool& pool);

}  // namespace walsift
