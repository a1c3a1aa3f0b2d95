// How a record type declares its fields and its wording.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "inspect/common/fields.h"
#include "pg/record/invalidation.h"
#include "pg/record/record.h"

namespace walsift {

// Holds from that major until the next entry's.
struct Since {
  int major = 0;
  std::string_view text;
};
using ByMajor = std::array<Since, 5>;

// All that is known about some record types: how their bytes become fields, and those become text.
struct Form {
  enum class Source : std::uint8_t { kMainData, kFirstBlock };

  Rmgr rmgr;
  std::string_view types;  // their names without +INIT, between spaces
  // The fixed start of the source, for StructLayout. Types that rmgr/ parses need none.
  ByMajor layout{};
  // Adds what the layout cannot say. `rest` is the source after it.
  void (*decode)(const Record& record, ByteCursor& rest, Fields& out) = nullptr;
  ByMajor wording{};  // for Wording
  Source source = Source::kMainData;
};

std::span<const Form> control_forms();
std::span<const Form> transaction_forms();
std::span<const Form> heap_forms();
std::span<const Form> btree_forms();
std::span<const Form> gin_forms();
std::span<const Form> other_index_forms();

// Empty where an image stands in for it.
inline Bytes first_block_data(const Record& record) {
  const BlockRef* const block = record.block(0);
  return block != nullptr ? block->data : Bytes{};
}

void add_invalidations(const Invalidations& invalidations, Fields& out);

// A macro, so that it joins the string literals around it.
#define WALSIFT_INVALIDATIONS                                                                             \
  "<invalidations?<relcache_init_file?; relcache init file inval dbid <database> tsid <tablespace>>"      \
  "; inval msgs:<invalidations* <kind><kind=relmap? db <database>><cache? <cache>><relation? <relation>>" \
  "<id? id <id>>>>"

}  // namespace walsift
