// Which tuples are alive at some point from a backup's end on: by its pg_xact and pg_multixact, which are
// sure only of what came before its start, and by the WAL since.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "pg/page/disk_page.h"
#include "redo/backup/base_backup.h"

namespace walsift {

inline constexpr std::uint32_t kFirstNormalXid = 3;  // 1 and 2 stand for "always committed"

class Visibility {
  using SegmentKey = std::pair<const char*, std::uint64_t>;  // a folder, and the number of a file in it
  struct Segment {
    std::string bytes;
    std::optional<DamageError> damage;  // in their place
  };

 public:
  // Judges tuples for one thread. Several may be at work at once, but not during a `take`.
  class Reader {
   public:
    explicit Reader(const Visibility& visibility) : shared_(visibility) {}

    bool is_alive(DiskTuple tuple);
    bool is_deleted(DiskTuple tuple);
    // Whether it was dead already when the backup started.
    bool was_dead_at_start(DiskTuple tuple);

    // The transaction that deleted or updated a tuple which `has_deleter`.
    Xid deleter_of(DiskTuple tuple);
    // The page of pg_xact that has the xid, or null. It lasts until the next call of any member.
    const std::uint8_t* find_status_page(Xid xid);
    static bool shows_commit(const std::uint8_t* status_page, Xid xid);

   private:
    bool committed(Xid xid);
    void check_hint(Xid xid);
    Xid stored_updater(std::uint32_t multixact);
    std::uint64_t first_member(std::uint32_t multixact);
    const std::uint8_t* find_page(const char* folder, std::uint64_t page);
    const std::uint8_t* stored_page(const char* folder, std::uint64_t page);

    const Visibility& shared_;
    SegmentKey segment_key_;
    std::shared_ptr<const Segment> segment_;
    Xid last_xid_{};  // neighbouring tuples mostly have the same
    bool last_committed_ = false;
    Xid last_hint_{};
  };

  explicit Visibility(const BaseBackup& backup) : backup_(backup) {}

  // Takes the Transaction, MultiXact and perhaps Standby records from the backup's start up to that point.
  void take(const Record& record);

  bool is_alive(DiskTuple tuple) const { return Reader(*this).is_alive(tuple); }
  bool committed_in_wal(Xid xid) const;
  bool began_before_start(Xid xid) const { return precedes(xid, narrow(backup_.checkpoint().next_xid)); }
  // For one that did: whether it may have been running still where the WAL was lost.
  bool may_have_ended_unseen(Xid xid) const;

 private:
  static constexpr std::uint32_t kXidsPerBitmap = 1 << 15;

  struct MultiXact {
    std::uint64_t first_member = 0;
    Xid updater{};  // 0 if all its members only lock
  };

  // As the first record that tells of them has it.
  struct Running {
    Xid oldest{}, next{};
    std::optional<std::unordered_set<Xid>> all;  // unless there were too many subtransactions
  };

  struct SegmentCache {
    std::mutex mutex;
    std::map<SegmentKey, std::shared_ptr<const Segment>> segments;
  };

  std::shared_ptr<const Segment> segment(SegmentKey key) const;
  std::string file_name(SegmentKey key) const;
  std::size_t offset_size() const;

  const BaseBackup& backup_;
  std::unordered_map<std::uint32_t, std::bitset<kXidsPerBitmap>> logged_commits_;
  std::unordered_map<std::uint32_t, MultiXact> logged_multixacts_;
  std::optional<Running> running_;
  std::shared_ptr<SegmentCache> cache_ = std::make_shared<SegmentCache>();  // copies share it
};

}  // namespace walsift
