// The map from mapped catalogs to their files.
#pragma once

#include "base/error.h"
#include "pg/record/packed.h"
#include "pg/record/record.h"

namespace walsift {

// xl_relmap_update, the only record of its resource manager.
struct RelMapUpdate {
  Oid database;  // 0 for the shared catalogs
  Oid tablespace;
  Bytes map;  // the whole new pg_filenode.map
};

inline RelMapUpdate parse_relmap_update(const Record& record) {
  ByteCursor in(record.main());
  return {.database = in.read<Oid>("database"),
          .tablespace = in.read<Oid>("tablespace"),
          .map = in.take(in.read<std::uint32_t>("map size"), "map")};
}

struct RelMapping {
  Oid relation;
  Oid file_number;
};

// RelMapFile:  | magic | count | pairs | unused pairs | CRC
inline Packed<RelMapping> parse_relation_map(Bytes map) {
  constexpr std::uint32_t kMagic = 0x592717;
  ByteCursor in(map);
  if (in.read<std::uint32_t>("magic") != kMagic) throw Error("the relation map has a wrong magic number");
  return Packed<RelMapping>::counted(in, "mappings");
}

}  // namespace walsift
