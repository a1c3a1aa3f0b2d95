#include "redo/backup/voucher.h"

#include <algorithm>

namespace walsift {
namespace {

constexpr std::uint32_t kSectorSize = 512, kXidsPerSector = kSectorSize * 4;

}  // namespace

// pg_xact has no checksums, but a disk loses whole sectors. One that is all zeros tells nothing. Neither does
// one with a status of 3, which lasts only while a commit is being noted, and is all over random bytes.
bool Voucher::is_sector_sound(const std::uint8_t* page, Xid xid) {
  if (sector_ != raw(xid) / kXidsPerSector) {
    sector_ = raw(xid) / kXidsPerSector;
    const Bytes sector(page + std::size_t{sector_} * kSectorSize % kBlockSize, kSectorSize);
    is_sector_sound_ =
        std::ranges::any_of(sector, [](std::uint8_t byte) { return byte != 0; }) &&
        std::ranges::none_of(sector, [](std::uint8_t byte) { return (byte & (byte >> 1) & 0x55) != 0; });
  }
  return is_sector_sound_;
}

// `is_hinted` says that it has committed, but not when.
Voucher::Fate Voucher::fate_of(Xid xid, bool is_hinted) {
  if (raw(xid) < kFirstNormalXid) return xid != Xid{} ? Fate::kCommitted : Fate::kNotCommitted;
  if (shared_.committed_in_wal(xid)) return Fate::kCommitted;
  if (!shared_.began_before_start(xid)) return Fate::kNotCommitted;
  if (!is_hinted) {
    const std::uint8_t* const page = reader_.find_status_page(xid);
    if (page == nullptr || !is_sector_sound(page, xid)) return Fate::kUnknown;
    if (!Visibility::Reader::shows_commit(page, xid)) return Fate::kNotCommitted;
  }
  return shared_.may_have_ended_unseen(xid) ? Fate::kCommittedSometime : Fate::kCommitted;
}

Voucher::Verdict Voucher::doubt(Xid xid, Fate fate) {
  doubted_ = xid;
  doubted_fate_ = fate;
  return Verdict::kDoubtful;
}

Voucher::Verdict Voucher::judge(DiskTuple tuple, bool is_newer) {
  if (tuple.hinted_aborted()) return Verdict::kDead;
  // Freezing changes a page's LSN, and setting a hint need not.
  const bool is_hinted = (tuple.infomask() & DiskTuple::kXminCommitted) != 0;
  Fate written = tuple.is_frozen() && !is_newer ? Fate::kCommitted : fate_of(tuple.xmin(), is_hinted);
  if (written == Fate::kCommittedSometime && is_hinted && !is_newer) written = Fate::kCommitted;
  if (written == Fate::kNotCommitted) return Verdict::kDead;

  if (tuple.has_deleter()) {
    Xid deleter{};
    if (damage_from([&] { deleter = reader_.deleter_of(tuple); })) return doubt(Xid{}, Fate::kUnknown);
    const Fate deleted = fate_of(deleter, tuple.hinted_deleted());
    if (deleted == Fate::kCommitted) return Verdict::kDead;
    if (deleted == Fate::kCommittedSometime && tuple.hinted_deleted()) return Verdict::kDead;
    if (deleted != Fate::kNotCommitted) return doubt(deleter, deleted);
  }
  return written == Fate::kCommitted ? Verdict::kAlive : doubt(tuple.xmin(), written);
}

void Voucher::note_doubt(Losses& losses, const RelFile& file, std::uint32_t block) const {
  if (doubted_ == Xid{})
    return losses.add_block(file, block, "pg_multixact does not tell whether some rows were deleted");
  losses.add_transaction(doubted_, doubted_fate_ == Fate::kUnknown
                                       ? "pg_xact does not tell the outcome"
                                       : "committed, but perhaps only after the WAL ends");
  losses.add_block(file, block, "has rows that a listed transaction wrote or deleted");
}

}  // namespace walsift
