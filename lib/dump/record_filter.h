#pragma once

#include <algorithm>
#include <bitset>
#include <optional>

#include "wal/record.h"

namespace walsift {

// pg_waldump's conditions. A record must meet all of them, and one block all that concern blocks.
struct RecordFilter {
  std::bitset<256> rmgrs = std::bitset<256>().set();
  std::optional<Xid> xid;
  std::optional<RelFile> file;
  std::optional<std::uint32_t> block;
  std::optional<Fork> fork;
  bool with_image = false;  // in any block

  // What can be told before decoding.
  bool accepts_header(RawRecord record) const {
    return rmgrs[static_cast<std::size_t>(record.rmgr())] && (!xid || record.xid() == *xid);
  }

  bool accepts_blocks(const Record& record) const {
    const auto matches = [this](const BlockRef& ref) {
      return (!file || ref.file == *file) && (!block || ref.number == *block) && (!fork || ref.fork == *fork);
    };
    return (!(file || block || fork) || std::ranges::any_of(record.blocks(), matches)) &&
           (!with_image || std::ranges::any_of(record.blocks(), &BlockRef::has_image));
  }
};

}  // namespace walsift
