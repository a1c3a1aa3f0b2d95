// Some stretches of records that are redone together, and the last stage of redo, which puts what the shares
// have found back into WAL order.
#pragma once

#include "redo/pages/redo_share.h"

namespace walsift {

// Where the listener has got to.
struct RedoPlace {
  Lsn position;
  bool stopped = false;
  bool halted = false;  // stopped within the record
};

class RedoWindow {
 public:
  RedoWindow(const RedoShare::Context& context, std::uint32_t share_count, RedoPlace& place)
      : context_(context), share_count_(share_count), place_(place) {}

  bool empty() const { return pieces_.empty(); }
  Lsn first() const { return pieces_.front().routed->records[pieces_.front().stretch.begin].lsn; }
  bool ends_with_barrier() const { return !empty() && pieces_.back().stretch.ends_with_barrier; }
  void add(WindowPiece piece) { pieces_.push_back(std::move(piece)); }
  // No more is added, and these shares have records in it.
  void seal(ShareMask shares, bool lends);
  void clear();

  // Each share may be redone on its own thread. Nothing else may be called meanwhile.
  void redo(RedoShare& share, std::uint32_t index) { share.redo(pieces_, lends_, progress_[index]); }
  ShareMask unfinished() const;

  // Tells the listener of as much as all shares have redone, and returns whether nothing is left to tell.
  bool tell();

 private:
  struct Found {
    TupleChange::Kind kind{};
    std::uint16_t further_records = 0;
    std::span<PendingChange> changes;
  };
  // How much of a share's runs has been told.
  struct Told {
    std::size_t blocks = 0;         // wholly
    std::size_t within = 0;         // the next block, with `rest`
    std::span<PendingChange> rest;  // of that block, and still to be told
    std::size_t runs = 0;
  };

  bool tell(const WindowPiece& piece, Lsn until);
  void tell_record(const RoutedRecords& routed, std::size_t& index);
  void tell_joined(const FileUse& use, ShareMask shares, RawRecord record, Xid xid);
  void tell_changes(const FileUse& use, Found found, RawRecord record, Xid xid);
  Found next_found(std::uint32_t share, Lsn lsn);
  static bool find_more(const ShareProgress& progress, Told& told);
  PendingChange& join(PendingChange& arrival, const PendingChange& departure);
  void drop_told_blocks();

  const RedoShare::Context& context_;
  std::uint32_t share_count_;
  RedoPlace& place_;

  std::vector<WindowPiece> pieces_;
  ShareMask shares_ = 0;
  bool lends_ = false;
  std::vector<ShareProgress> progress_;  // by share, as is the next
  std::vector<Told> told_;
  std::size_t next_piece_ = 0, next_record_ = 0;

  std::vector<Found> joining_;
  std::shared_ptr<ChangeBlock> joined_;
  Record record_;
};

}  // namespace walsift
