// The tables that ClickHouse has now.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sink/clickhouse/client.h"
#include "sink/clickhouse/target.h"

namespace walsift {

// Asks ClickHouse what the target database holds.
class TargetTables {
 public:
  TargetTables(Client& client, const Target& target) : client_(client), target_(target) {}

  std::optional<TableDefinition> find(const std::string& name);
  // For each of the tables, the comment of its `_lsn`, or nothing if the table is missing.
  std::vector<std::optional<std::string>> comments_on_lsn(const std::vector<std::string>& names);

  // The answers hold until `forget`.
  bool has_draft(const std::string& name);
  std::optional<std::string> find_by_deed(const std::string& deed);
  void forget();

  // Mends the TTLs of these tables that could delete a marker, and the constraints that could refuse one.
  // Call it before rows are sent, as the user may add them at any time. First, `check` gets each table whose
  // note does not simply name this export, with the first place that it has in `names`.
  using Check = std::function<void(std::size_t, const TableDefinition&)>;
  void prepare_for_rows(const std::vector<std::string>& names, const std::string& export_id,
                        const Check& check);
  // Whether that would do nothing.
  bool are_ready_for_rows(const std::vector<std::string>& names, const std::string& export_id);
  // As `prepare_for_rows`, for those of the tables that have a TTL and that this export feeds.
  void check_own(const std::vector<std::string>& names, const std::string& export_id, const Check& check);

 private:
  std::vector<std::size_t> find_unchecked(const std::vector<std::string>& names,
                                          const std::string& export_id);
  // Later listings cover the name's database too. Returns the name as they give it.
  std::string meet(const std::string& name);
  // Of system.tables or system.columns: the condition for those databases, and a table's name.
  std::string in_databases() const;
  std::string listed_name(std::string_view column) const;

  Client& client_;
  const Target& target_;
  std::set<std::string> other_databases_;
  std::optional<std::set<std::string>> drafts_;
  std::optional<std::map<std::string, std::string>> moved_;  // names, by the deeds in their stamps
  std::map<std::string, std::string> checked_;  // the checksum with which each table needed no mending
};

}  // namespace walsift
