// Table entries from publications.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "catalog/source/publication.h"
#include "catalog/table.h"
#include "rows/decode.h"

namespace walsift {

// What `--publication` asks for.
struct Published {
  std::vector<Publication> publications;
  std::vector<std::shared_ptr<const Table>> tables;  // all of the snapshot, whose names the entries use
  std::map<Oid, std::string> schemas;                // likewise
};

// Throws UsageError if the snapshot lacks one of them.
Published read_publications(const SourceOptions& source, std::span<const std::string> names);

}  // namespace walsift
