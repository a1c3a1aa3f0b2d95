// How the files of the majors' data directories differ.
#pragma once

#include <cstdint>

#include "pg/version/major.h"

namespace walsift {

// Offsets in global/pg_control, whose copy of the checkpoint is at 40 in every major.
struct ControlLayout {
  std::uint16_t min_recovery_point;  // its timeline follows
  std::uint16_t wal_level;
  std::uint16_t block_size;  // the blocks for each file follow
  std::uint16_t segment_size;
  std::uint16_t checksum_version;
  std::uint16_t crc;
};

// What a replication slot's state has after its restart LSN, once the slot is lost.
enum class SlotLoss : std::uint8_t { kAbsent, kOldRestart, kCauseNumber, kCauseBit };

struct FileLayout {
  int major;
  ControlLayout control;
  SlotLoss slot_loss;
  bool database_has_locale_provider;  // in pg_database
  // In pg_multixact. With 8, the files of members are named by 15 digits.
  std::uint8_t multixact_offset_size;
};

const FileLayout& file_layout(const Major& major);

}  // namespace walsift
