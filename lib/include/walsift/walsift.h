// walsift's public interface: the records and the committed row changes in a PostgreSQL WAL archive, and
// its tables at any moment.
// Failures throw a std::exception whose text names the file, the LSN, the cause and the remedy.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace walsift {
inline namespace v1 {

struct WalOptions {
  std::vector<std::string> paths{};          // folders, data directories, tar files or segment files
  std::string restore_command{};             // fetches file %f to path %p, as a server's does
  std::optional<std::uint64_t> system_id{};  // if the archive holds several clusters
  unsigned threads = 0;                      // 0 for one per core
};

// LSNs, of a record's start or of a change's commit. `start` is included and `end` is not.
struct WalRange {
  std::optional<std::uint64_t> start{}, end{};
  std::optional<std::uint32_t> timeline{};  // the latest by default
};

struct WalBlock {
  std::uint32_t tablespace, database, file;
  std::uint8_t fork;  // 0 main, 1 free space map, 2 visibility map, 3 init
  std::uint32_t number;
  bool has_image;
  std::span<const std::uint8_t> data;
};

// A record whose checksum is right.
struct WalRecord {
  std::uint64_t lsn;
  std::uint32_t xid;
  std::uint32_t size;
  std::string_view rmgr, type;  // as pg_waldump names them: "Heap", "INSERT"
  std::span<const WalBlock> blocks;
  std::span<const std::uint8_t> main_data;
};

// Give a catalog, a base backup, or both.
struct RowSource {
  std::string catalog{};  // the file that `walsift snapshot` wrote
  std::string base_backup{};
  std::string dbname{};               // if the backup has several databases
  std::vector<std::string> tables{};  // each as for --table; none for every user table
  std::vector<std::string> exclude_tables{},
      exclude_columns{};  // as for --exclude-table and --exclude-column
};

struct RowValue {
  enum class State : std::uint8_t { kKnown, kNull, kUnknown };

  std::string_view column;
  State state;
  std::string_view text;  // if known: as PostgreSQL prints it, in UTF-8
};

struct RowChange {
  std::string_view op;             // insert, update, delete, truncate, reload, ddl or gap
  std::string_view schema, table;  // empty for a gap that concerns no one table
  std::uint32_t xid;
  std::uint64_t lsn, commit_lsn;
  std::chrono::sys_time<std::chrono::microseconds> commit_time;
  std::span<const RowValue> before, after;  // empty if the op has no such row
  std::string_view detail;                  // the action of a ddl, or the reason for a gap
};

// What the changes themselves do not show.
struct ChangeSummary {
  std::vector<std::string> warnings;          // for people: an unlogged table, a type that is printed as hex
  std::vector<std::string> unmatched_tables;  // of RowSource::tables, as schema.name
  std::uint64_t commits_left_out = 0;         // before the default start
};

// At most one of the first three. With none, it is the end of the WAL.
struct Moment {
  std::optional<std::uint64_t> lsn{};                                      // the commits before it count
  std::optional<std::chrono::sys_time<std::chrono::microseconds>> time{};  // likewise
  std::optional<std::uint32_t> before_xid{};  // just before this transaction's commit
  std::optional<std::uint32_t> timeline{};    // the latest by default
};

struct TableRow {
  std::string_view schema, table;  // of a partition, its own
  std::span<const RowValue> values;
};

struct TableSummary {
  std::uint64_t lsn = 0;  // of the moment
  std::uint32_t timeline = 0;
  bool complete = false;  // not if the visitor stopped, a value is unknown or a table is unlogged
  std::vector<std::string> warnings;
};

// An open archive, for one thread at a time. A visitor runs on the calling thread and returns whether to go
// on. The views that it gets are valid until it returns.
class Wal {
 public:
  explicit Wal(const WalOptions& options);
  Wal(Wal&& other) noexcept;
  Wal& operator=(Wal&& other) noexcept;
  ~Wal();

  int major_version() const;
  std::uint64_t system_id() const;

  // In WAL order. Damage throws, after all the records before it.
  void read_records(const WalRange& range, const std::function<bool(const WalRecord&)>& visit);

  // In commit order. The default start is the base backup's, else the archive's first redo point. Throws if
  // none of the source's `tables` matches.
  ChangeSummary read_changes(const RowSource& source, const WalRange& range,
                             const std::function<bool(const RowChange&)>& visit);

  // The rows of the source's `tables` as they stood at one moment, table by table. It needs a base backup, or
  // an archive that is a repository. Throws if the moment cannot be reached, or one of `tables` matches
  // nothing at it. A damaged file may show only at its end, so the rows count only once this has returned.
  TableSummary read_table(const RowSource& source, const Moment& moment,
                          const std::function<bool(const TableRow&)>& visit);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace v1
}  // namespace walsift
