// The records that create and truncate relation files.
#pragma once

#include "base/cursor.h"
#include "pg/record/record.h"

namespace walsift {

enum class StorageOp : std::uint8_t { kCreate = 0x10, kTruncate = 0x20 };

constexpr StorageOp storage_op(std::uint8_t info) { return static_cast<StorageOp>(info & 0xF0); }

// xl_smgr_create
struct StorageCreate {
  RelFile file;
  Fork fork;
};

inline StorageCreate parse_storage_create(const Record& record) {
  ByteCursor in(record.main());
  return {.file = in.read<RelFile>("file"), .fork = static_cast<Fork>(in.read<std::uint32_t>("fork"))};
}

// xl_smgr_truncate
struct StorageTruncate {
  static constexpr std::uint32_t kMainFork = 0x01;

  std::uint32_t blocks;  // how many remain
  RelFile file;
  std::uint32_t flags;
};

inline StorageTruncate parse_storage_truncate(const Record& record) {
  ByteCursor in(record.main());
  return {.blocks = in.read<std::uint32_t>("block count"),
          .file = in.read<RelFile>("file"),
          .flags = in.read<std::uint32_t>("flags")};
}

}  // namespace walsift
