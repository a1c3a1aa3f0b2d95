// Chooses the records to list.
#pragma once

#include <algorithm>
#include <bitset>
#include <optional>

#include "inspect/common/relation_names.h"
#include "pg/record/record.h"

namespace walsift {

// A record must meet every condition, and one of its blocks must match `file`, `block` and `fork` together.
struct RecordFilter {
  std::bitset<256> rmgrs = std::bitset<256>().set();
  std::optional<Xid> xid;
  std::optional<RelFile> file;
  std::optional<std::uint32_t> block;
  std::optional<Fork> fork;
  bool with_image = false;                // in any block
  const RelationNames* tables = nullptr;  // of which the record must touch a chosen one

  // What can be told before decoding.
  bool accepts_header(RawRecord record) const {
    return rmgrs[static_cast<std::size_t>(record.rmgr())] && (!xid || record.xid() == *xid);
  }

  bool needs_content() const { return file || block || fork || with_image || tables != nullptr; }

  bool accepts_content(const Record& record) const {
    const auto matches = [this](const BlockRef& ref) {
      return (!file || ref.file == *file) && (!block || ref.number == *block) && (!fork || ref.fork == *fork);
    };
    return (!(file || block || fork) || std::ranges::any_of(record.blocks(), matches)) &&
           (!with_image || std::ranges::any_of(record.blocks(), &BlockRef::has_image)) &&
           (tables == nullptr || tables->touches_chosen(record));
  }
};

}  // namespace walsift
