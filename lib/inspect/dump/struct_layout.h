// Fixed C structs within records.
#pragma once

#include <string_view>
#include <vector>

#include "inspect/common/fields.h"

namespace walsift {

// Reads a fixed C struct into fields. It is declared as members that lie at their natural alignment:
//   "u32 level, u16 offset, bool _, bits8 is_leaf/is_root"
// Types: u8 u16 u32 u64 i8 i32 i64 bool f64 lsn fullxid time file; blockid, a block number in two halves;
// bits8 and bits16, which give a boolean for each bit from the lowest. A member named _ is skipped.
class StructLayout {
 public:
  StructLayout() = default;
  explicit StructLayout(std::string_view declaration);  // which must outlive it

  void read(ByteCursor& in, Fields& out) const;

 private:
  using Add = void (*)(const std::uint8_t* from, FieldName name, Fields& out);

  struct Member {
    FieldName name;
    std::size_t offset;
    Add add;  // null for a bit
    unsigned bit;
  };

  void declare(std::string_view type_name, std::string_view names);

  std::vector<Member> members_;
  std::size_t size_ = 0;
};

// BlockIdData
inline std::uint32_t load_block_id(const std::uint8_t* from) {
  return std::rotl(load<std::uint32_t>(from), 16);
}

}  // namespace walsift
