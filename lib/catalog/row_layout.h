// What the layouts of catalog rows are made of.
#pragma once

#include <array>

#include "pg/ids.h"

namespace walsift {

// A column's offset in the tuple's values, for each major.
class At {
 public:
  static constexpr int kAbsent = -1;

  constexpr explicit At(int offset) { offsets_.fill(offset); }
  constexpr At from(int major, int offset) const {
    At changed = *this;
    for (std::size_t i = index(major); i < offsets_.size(); ++i) changed.offsets_.at(i) = offset;
    return changed;
  }
  // For a column that the first release's snapshots and states lack.
  constexpr At added() const {
    At changed = *this;
    changed.is_added_ = true;
    return changed;
  }
  constexpr int in(int major) const { return offsets_.at(index(major)); }
  constexpr bool is_added() const { return is_added_; }

 private:
  static constexpr std::size_t index(int major) { return static_cast<std::size_t>(major - 12); }

  std::array<int, 8> offsets_{};
  bool is_added_ = false;
};

// Rows sort by the object that they describe, then by the part of it.
struct RowKey {
  Oid owner{};
  std::uint32_t part = 0;

  auto operator<=>(const RowKey&) const = default;
};

struct RowOrigin {
  Xid xmin{};             // as a snapshot saw it; 0 for a row from WAL or a backup
  bool unproven = false;  // it may have been written in WAL that is missing
};

// The first release's snapshots and states lack these catalogs.
struct LaterRow : RowOrigin {};

// These have thousands of rows, and serve only to print the reg* types in their `kReferences`. So a source
// reads them only for a database that stores such values, and the WAL's changes count only if it did.
struct OptionalRow : LaterRow {};

}  // namespace walsift
