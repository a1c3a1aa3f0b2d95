// Publications, as a server lists them.
#pragma once

#include <string>
#include <vector>

#include "pg/ids.h"

namespace walsift {

class Connection;
class Encoding;

// The entry of FOR ALL TABLES.
constexpr const char* kAllTablesEntry = "*.*";

// A publication as a snapshot saw it. Unlike the catalog it does not follow the WAL. All text is UTF-8.
struct Publication {
  std::string name;
  bool via_root = false;             // publish_via_partition_root
  std::vector<std::string> entries;  // as --table takes them
  std::vector<Oid> excepted;         // FOR ALL TABLES EXCEPT these, and their partitions
};

std::vector<Publication> query_publications(Connection& connection, const Encoding& encoding);

}  // namespace walsift
