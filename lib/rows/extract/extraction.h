// One database as it stood at one moment: its catalog, the chosen tables and their rows, from a backup and
// the WAL since. The rows are those that a server would show after a recovery to that LSN.
#pragma once

#include <functional>
#include <span>

#include "rows/extract/moment_choice.h"
#include "rows/filter/table_filter.h"
#include "rows/source/sources.h"

namespace walsift {

struct ExtractOptions {
  SourceOptions source;
  MomentChoice moment;
  std::vector<std::string> tables;  // entries; none for every table
  ExclusionList exclusions;
  std::size_t memory = DecodeOptions().memory;
  // The tables will be made again in PostgreSQL, which then computes virtual columns. A materialized view is
  // left out unless an entry names it.
  bool for_server = false;
  // With it, damage is noted there and gone round. It must outlive the Extraction.
  Losses* salvage = nullptr;

  std::function<void(const std::string&)> warn;
  std::function<void(Lsn read, Lsn end)> wal_progress;
  std::function<void(std::uint64_t done, std::uint64_t total)> row_progress;  // in bytes of the tables
};

struct ExtractedTable {
  std::shared_ptr<const Table> table;
  TablePlan plan;
  const Table* top = nullptr;  // the table itself, or the highest chosen one of which it is a partition
  bool is_stored = true;       // the backup and the WAL hold its rows

  bool has_rows() const { return is_stored && table->kind != 'p'; }
};

class Extraction {
 public:
  using Consume = std::function<void(const ExtractedTable&, std::shared_ptr<const ChangeBatch>)>;

  // Throws if the moment cannot be reached, or an entry matches no table at it. All must outlive this.
  Extraction(const Archive& archive, const ExtractOptions& options, ThreadPool& pool)
      : Extraction(&archive, options, pool) {}
  // With no archive, the moment is the end of the newest of the named backups.
  Extraction(const Archive* archive, const ExtractOptions& options, ThreadPool& pool);

  Lsn lsn() const { return pages_->position(); }
  Timeline timeline() const { return pages_->timeline(); }
  // Of the last commit before the moment, or else of the checkpoint that the backup starts from.
  Timestamp time() const { return pages_->last_commit_time().value_or(pages_->backup().checkpoint().time); }
  // "0/3000028 on timeline 1, after the commit of ..."
  std::string moment_text() const;

  PageSource& pages() const { return *pages_; }
  const Catalog& catalog() const { return catalog_; }
  std::string database_name() const { return database_.name(); }
  const TableFilter& filter() const { return filter_; }
  // Partitioned ones too. They are in the order of their oids, but partitions follow their `top`.
  const std::vector<ExtractedTable>& tables() const { return tables_; }

  ThreadPool& pool() const { return pool_; }
  std::size_t sink_memory() const { return options_.memory / 4; }
  bool is_salvage() const { return options_.salvage != nullptr; }
  // Sinks add their counts and warnings.
  DecodeSummary& summary() { return summary_; }

  // Gives the rows of some of the tables, in that order, as kReload changes to which no filter is applied
  // yet. A damaged file may show only at its end, so the rows count only once this has returned.
  void read(std::span<const ExtractedTable* const> tables, const Consume& consume);
  void read(const Consume& consume);

 private:
  void reach_moment(const WalSource& wal);
  void open_backup_for(Lsn& lsn, Sources& sources, const WalSource& wal);
  void follow_likely_files();
  void advance_to(Lsn lsn, const WalSource& wal);
  void read_definitions();
  BackupDatabase choose_database();
  void choose_tables();
  void require_matches() const;
  bool is_stored(const Catalog& catalog, const Table& table) const;
  std::vector<RelFile> files_to_read(const Schema& schema, Oid tablespace) const;
  bool is_wanted(const Schema& schema, const KnownTable& known) const;

  const ExtractOptions& options_;
  ThreadPool& pool_;
  std::size_t memory_;  // for all but the sink
  FoundMoment found_;
  std::shared_ptr<PageSource> pages_;
  BackupDatabase database_;
  Catalog catalog_;
  TableFilter filter_;
  Selection selection_;
  std::optional<TableFilter> filter_in_backup_;  // knows which entries matched at the backup's end
  std::vector<ExtractedTable> tables_;
  DecodeSummary summary_;
};

}  // namespace walsift
