// Which tuples a salvage gives. Visibility takes pg_xact and the WAL as whole, and a hint bit as older than
// the position. Here any of that may be untrue. A tuple is given only if all of this is known:
//
//  - It was written before the position, by a transaction that committed.
//  - That commit came before the position too. If it is not known when it came, the page itself must show
//  that
//    the tuple outlasted it unchanged.
//  - No transaction that may have committed before the position has deleted it.
#pragma once

#include "redo/backup/visibility.h"

namespace walsift {

// For one thread.
class Voucher {
 public:
  enum class Verdict : std::uint8_t { kAlive, kDead, kDoubtful };

  explicit Voucher(const Visibility& visibility) : shared_(visibility), reader_(visibility) {}

  // A page `is_newer` if it was changed after the position.
  Verdict judge(DiskTuple tuple, bool is_newer);
  // After a verdict of kDoubtful, for the page that the tuple is on.
  void note_doubt(Losses& losses, const RelFile& file, std::uint32_t block) const;

 private:
  enum class Fate : std::uint8_t { kCommitted, kNotCommitted, kCommittedSometime, kUnknown };

  Fate fate_of(Xid xid, bool is_hinted);
  bool is_sector_sound(const std::uint8_t* page, Xid xid);
  Verdict doubt(Xid xid, Fate fate);

  const Visibility& shared_;
  Visibility::Reader reader_;
  std::uint32_t sector_ = UINT32_MAX;
  bool is_sector_sound_ = false;
  Xid doubted_{};  // 0 for a multixact
  Fate doubted_fate_{};
};

}  // namespace walsift
