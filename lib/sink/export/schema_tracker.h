// Turns the source's schema changes into an export's steps.
#pragma once

#include "base/recent_slots.h"
#include "sink/export/alteration.h"
#include "sink/export/lack.h"
#include "sink/export/table_layouts.h"

namespace walsift {

// Turns DDL into steps, and finds the plan for each row.
//
// Changes to a table are collected until a row or the commit comes, and then make one step. So replacing a
// key is one copy, and the rows of a table that is about to be rewritten or dropped are not touched first.
//
// It throws RowsLacking or MistakenForScratch for a transaction that it cannot follow. What was written since
// the last checkpoint is then void.
class SchemaTracker {
 public:
  SchemaTracker(TableRegister& tables, BatchWriter& writer, const TableChoice& choice)
      : tables_(tables), writer_(writer), choice_(choice), layouts_(tables, choice, writer.audience()) {}

  // Has it leave out the tables that may be pg_squeeze's, but for those that have turned out to last.
  void expect_squeezes(const std::set<Oid>& lasting) { lasting_ = &lasting; }

  // For an export that goes on: tables arrive if it began without them, although its entries cover them.
  void require_tables(const DecodeStart& start);
  // Makes the tables that are missing. With `replace`, as for an initial load, also those that are not.
  void begin(const DecodeStart& start, bool replace);

  // Call it for every change, before the two below.
  void reach(const Change& change) {
    if (change.commit.lsn != commit_) [[unlikely]] {
      end_transaction();
      commit_ = change.commit.lsn;
    }
  }
  void take_notice(const ChangeBatch& batch, const Change& change);
  // Null for a row that the export passes over.
  const std::shared_ptr<const Plan>& plan(const ChangeBatch& batch, const Change& change) {
    if (&change == batch.changes.data()) recent_plans_.clear();  // a checkpoint may have come before it
    const std::shared_ptr<const Plan>* const recent = recent_plan(*change.table);
    return recent != nullptr && (*recent)->table.get() == change.table ? *recent : find_plan(batch, change);
  }
  // The last row before a notice, which rows that are copied must sort after.
  void note_row(const Change& row) { last_row_ = {row.commit.lsn, row_sequence(row)}; }

  void end_transaction();

 private:
  using TablePointer = std::shared_ptr<const Table>;

  static constexpr std::string_view kOtherCells =
      "its design has other types or hashes than it was exported with, or a new ttl on _commit_ts";

  static const TablePointer& root_of(const TablePointer& table) {
    return table->parent ? root_of(table->parent) : table;
  }
  // Partitions are logged or not one by one.
  static bool is_exportable(const Table& root) { return root.logged; }

  struct Pending {
    std::shared_ptr<const Table> root;
    std::map<Oid, AlteredRelation> altered;
    std::set<Oid> emptied;  // the table, or some of its partitions
    bool rewritten = false;
  };

  const std::shared_ptr<const Plan>*& recent_plan(const Table& table) {
    return recent_plans_.of(raw(table.oid));
  }
  const std::shared_ptr<const Plan>& find_plan(const ChangeBatch& batch, const Change& change);
  bool is_scratch(const Table& table) const;
  // Whether its changes are passed over: a later load has them, it is set aside, or it is a scratch table.
  bool is_covered(const Table& table) const;
  void require_chunks(const DecodeStart& start);
  bool has_chunks(const Table& root) const {
    return root.kind == 'r' && with_partitions(root.oid).size() > 1;
  }
  void adopt(const std::shared_ptr<const Table>& root);
  void follow_key(const std::shared_ptr<const Table>& root);
  Pending& pending(const std::shared_ptr<const Table>& table);

  void require_children(const DecodeStart& start);
  void join_chunks(const DecodeStart& start, bool replace);
  void claim_names(const DecodeStart& start, bool replace);
  void require_redesigned(const DecodeStart& start);
  void require_published(const DecodeStart& start);
  void take_gap(const ChangeBatch& batch, const Change& change);
  void take_ddl(const Notice& notice);
  void take_change(const Notice& notice);
  void follow_rename(const std::shared_ptr<const Table>& root);
  void follow_aside(const Notice& notice);
  void bring_back(const std::shared_ptr<const Table>& table);
  void note_bindings(const Notice& notice);
  void require_rows(const Notice& notice);
  void take_move(const Notice& notice);
  void copy_rows(const Notice& notice);
  [[noreturn]] void require_moved_rows(const Notice& notice) const;
  void remove_rows(const std::shared_ptr<const Table>& table, bool keep);
  std::vector<Oid> with_partitions(Oid table) const;

  void settle();
  void settle(const Pending& pending);
  std::string why_outdated(const Pending& pending, const Alteration& alteration) const;
  void alter(const Pending& pending, Alteration alteration);

  // Has the table loaded as of after this commit.
  [[noreturn]] void lack(const std::shared_ptr<const Table>& table, std::string cause) const;
  // Has roots loaded as of the export's position, which is `position`.
  [[noreturn]] static void lack_at(Lsn position, const TableList& roots, const std::string& cause);
  void check_partition(const Table& table) const;
  void check_hashes(const Table& table) const;

  TableRegister& tables_;
  BatchWriter& writer_;
  const TableChoice& choice_;
  TableLayouts layouts_;

  std::unordered_map<Oid, std::shared_ptr<const Table>> definitions_;  // of roots, as their layouts have them
  std::map<Oid, Oid> parents_;
  std::unordered_map<Oid, std::shared_ptr<const Plan>> plans_;  // by relation
  RecentSlots<const std::shared_ptr<const Plan>*> recent_plans_;

  Lsn commit_;
  std::pair<Lsn, std::uint64_t> last_row_;
  std::map<Oid, Pending> pending_;
  std::map<Oid, Lack> awaited_;  // unless the transaction goes on to rewrite them
  std::set<Oid> squeezed_;       // what this transaction has made that may be pg_squeeze's
  const std::set<Oid>* lasting_ = nullptr;
};

}  // namespace walsift
