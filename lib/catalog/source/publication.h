// Publications, as a server lists them.
#pragma once

#include <string>
#include <vector>

namespace walsift {

class Connection;
class Encoding;

// A publication as a snapshot saw it. Unlike the catalog it does not follow the WAL. All text is UTF-8.
struct Publication {
  std::string name;
  bool via_root = false;             // publish_via_partition_root
  std::vector<std::string> entries;  // as --table takes them
};

std::vector<Publication> query_publications(Connection& connection, const Encoding& encoding);

}  // namespace walsift
