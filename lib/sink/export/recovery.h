// Keeps an export going when it lacks a table's rows: they come from backup and WAL, or the table is set
// aside until they can.
#pragma once

#include <map>

#include "sink/export/lack.h"
#include "sink/export/reload_requests.h"
#include "sink/export/resumption.h"
#include "storage/io/patience.h"

namespace walsift {

// It acts between two passes over the WAL, at the export's position. A stop during a load is a WaitStopped.
class Recovery {
 public:
  Recovery(Archive& archive, ExportSink::Context& context) : archive_(archive), context_(context) {}

  // After it, the next pass gets past that lack.
  void meet(const RowsLacking& lacking);

  // Whether `catch_up` has work: a request, or new hope for a table that is set aside. It is cheap.
  bool is_due();
  // Answers the requests, and tries to bring back the tables that are set aside.
  void catch_up();
  // Declares the tables that are still set aside.
  void finish(DecodeSummary& summary);

 private:
  using Clock = std::chrono::steady_clock;
  // By the root's oid. `obstacle` is not filled in.
  using Wants = std::map<Oid, SetAside>;

  const Manifest& manifest() const { return context_.folder.manifest(); }
  bool has_backups() const;
  bool has_other_backups();
  bool has_work();
  bool load_arrivals(const RowsLacking& lacking);
  std::optional<Error> load(Resumption resumption, Lsn as_of);
  Wants supply(const Wants& wants, const DecodeStart& position, const TableList& roots);
  void adopt_ttls();
  Wants wants_of(const std::vector<ReloadRequest>& requests, const DecodeStart& position);
  // `tables` name those that the export lacks, and `at_position`, if it is known, all others.
  void set_aside(const Wants& wants, const TableList& tables, const TableList& at_position);
  void tell_changes();

  Archive& archive_;
  ExportSink::Context& context_;

  Lsn commit_;
  std::map<Oid, int> meetings_;  // how often each table has lacked rows at that commit

  std::map<Oid, std::string> told_;  // the obstacles that the log has
  std::vector<Lsn> backups_;         // their starts
  Backoff retries_{std::chrono::seconds(5), std::chrono::hours(1)};
  Clock::time_point next_look_, next_listing_;
  bool is_due_ = false;
};

// What brings the table back, as a sentence.
std::string way_back(const SetAside& aside);

}  // namespace walsift
