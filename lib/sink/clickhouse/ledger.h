// The record in ClickHouse of how far each export is loaded.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sink/clickhouse/client.h"
#include "sink/clickhouse/target.h"

namespace walsift {

// How much of an export a database has. It may have more, but only work that can be done again.
struct LedgerPosition {
  // As `statement`: the next entry is done, but its table's draft is yet to take the table's place.
  static constexpr std::uint32_t kSwapping = 0xFFFF;
  // As `statement`: the stages of a RowMove for the next entry.
  static constexpr std::uint32_t kOffering = 0xFFFB, kGathered = 0xFFFC, kExcused = 0xFFFD, kPlacing = 0xFFFE;

  std::uint64_t entry = 0;             // this one and all before it are done
  std::uint32_t statement = 0;         // so many statements of the next one are done too
  std::uint32_t fingerprint = 0;       // of those statements; in a row with no chain, else of `entry`
  std::optional<std::uint32_t> chain;  // the manifest's, at `reached()`
  Lsn lsn;                             // of `entry`, for people

  bool operator==(const LedgerPosition&) const = default;
  // The last entry that is done or begun.
  std::uint64_t reached() const { return entry + (statement > 0 ? 1 : 0); }
};

// An export that has loaded something into the database.
struct LoadedExport {
  std::string id;
  Shard shard;                             // what the database was to it
  std::optional<std::uint32_t> selection;  // see `selection_checksum`
  std::optional<std::uint32_t> place;      // see `place_checksum`
  Lsn lsn;
};

// Of the table entries and exclusions, as they were typed.
std::uint32_t selection_checksum(const Manifest& manifest);
// Of the machine's name and the folder's whole path. An export is gone once another lies in its place.
std::uint32_t place_checksum(const std::string& folder);

// The table `_walsift_ledger`, with a row for each export that was loaded into its database.
class Ledger {
 public:
  static constexpr std::string_view kTable = "_walsift_ledger";

  Ledger(Client& client, const Target& target) : client_(client), target_(target) {}

  // Makes the database and the table, if they are missing.
  void prepare();
  LedgerPosition read(const std::string& export_id);
  // Of the table that was read.
  const std::string& uuid() const { return table_uuid_; }
  // The one that wrote last comes first.
  std::vector<LoadedExport> exports();
  // Throws if the export's rows would not lie where the tables' do, as the URLs have another number or order.
  void check_shard(const Manifest& manifest);

  // These throw ServerChanged unless the ledger is as it was last read or written.
  void confirm();
  void write(const LedgerPosition& bookmark, std::uint32_t selection, std::uint32_t place);

 private:
  std::string has_changed(const LedgerPosition& also_allowed) const;
  void run_guarded(const std::string& statement);

  Client& client_;
  const Target& target_;
  std::string export_id_, table_uuid_;
  LedgerPosition last_;
};

}  // namespace walsift
