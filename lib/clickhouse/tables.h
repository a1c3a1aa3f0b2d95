#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clickhouse/client.h"
#include "clickhouse/target.h"

namespace walsift {

// Asks ClickHouse what the target database holds.
class TargetTables {
 public:
  TargetTables(Client& client, const Target& target) : client_(client), target_(target) {}

  std::optional<TableDefinition> find(const std::string& name);

  // The answers hold until `forget`.
  bool has_draft(Oid table);
  void forget();

  // Mends the TTLs of these tables that could delete a marker, and the constraints that could refuse one.
  // Call it before rows are sent, as the user may add them at any time.
  void spare_markers(const std::vector<std::string>& names);

 private:
  Client& client_;
  const Target& target_;
  std::optional<std::set<std::string>> drafts_;
  std::map<std::string, std::string> checked_;  // the checksum with which each table needed no mending
};

}  // namespace walsift
