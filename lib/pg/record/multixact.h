// The records that create multixacts.
#pragma once

#include "pg/record/packed.h"
#include "pg/record/record.h"
#include "pg/version/record_layout.h"

namespace walsift {

enum class MultiXactOp : std::uint8_t {
  kZeroOffsetPage = 0x00,
  kZeroMemberPage = 0x10,
  kCreateId = 0x20,
  kTruncateId = 0x30,
};

constexpr MultiXactOp multixact_op(std::uint8_t info) { return static_cast<MultiXactOp>(info & 0xF0); }

enum class MultiXactStatus : std::uint32_t {
  kForKeyShare,
  kForShare,
  kForNoKeyUpdate,
  kForUpdate,
  kNoKeyUpdate,
  kUpdate,
};

struct MultiXactMember {
  Xid xid;
  MultiXactStatus status;

  // Whether it updated or deleted the row, and did not just lock it.
  bool updates() const { return status > MultiXactStatus::kForUpdate; }
};

inline std::uint64_t read_member_offset(ByteCursor& in, const Major& major) {
  if (!record_layout(major).wide_multixact_offsets) return in.read<std::uint32_t>("member offset");
  in.align(8);
  return in.read<std::uint64_t>("member offset");
}

// xl_multixact_create
struct MultiXactCreate {
  std::uint32_t id;
  std::uint64_t offset;
  Packed<MultiXactMember> members;
};

inline MultiXactCreate parse_multixact_create(const Record& record) {
  ByteCursor in(record.main());
  return {.id = in.read<std::uint32_t>("multixact id"),
          .offset = read_member_offset(in, record.major()),
          .members = Packed<MultiXactMember>::counted(in, "members")};
}

}  // namespace walsift
