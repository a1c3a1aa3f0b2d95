// The cache invalidations that records carry.
#pragma once

#include <array>

#include "pg/ids.h"
#include "pg/record/packed.h"

namespace walsift {

// SharedInvalidationMessage in storage/sinval.h: a tag, and three words whose meaning depends on it.
struct Invalidation {
  // A tag of 0 or more is the id of a catalog cache.
  enum Tag : std::int8_t {
    kCatalog = -1,      // words: database, catalog
    kRelation = -2,     // words: database, relation
    kSmgr = -3,         // words: a RelFile
    kRelMap = -4,       // words: database
    kSnapshot = -5,     // words: database, catalog
    kRelationSync = -6  // words: database, relation
  };

  std::int8_t tag;
  std::array<std::uint32_t, 3> words;
};
static_assert(sizeof(Invalidation) == 16);

struct Invalidations {
  Oid database{};
  Oid tablespace{};
  bool relcache_init_file = false;
  Packed<Invalidation> messages;
};

// The form that xl_invalidations and xl_heap_inplace share:
//   0          4            8           12      16
//   | database | tablespace | init file | count | messages
inline Invalidations parse_invalidations(ByteCursor& in) {
  Invalidations result;
  result.database = in.read<Oid>("database");
  result.tablespace = in.read<Oid>("tablespace");
  result.relcache_init_file = read_bool(in, "init file flag");
  in.align(4);
  result.messages = Packed<Invalidation>::counted(in, "invalidations");
  return result;
}

}  // namespace walsift
