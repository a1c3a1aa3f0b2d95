// Which tuples are alive at some point from a backup's end on: by its pg_xact and pg_multixact, which are
// sure only of what came before its start, and by the WAL since.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "pg/page/disk_page.h"
#include "redo/backup/base_backup.h"

namespace walsift {

class Visibility {
  using SegmentKey = std::pair<const char*, std::uint32_t>;  // a folder, and the number of a file in it

 public:
  // Judges tuples for one thread. Several may be at work at once, but not during a `take`.
  class Reader {
   public:
    explicit Reader(const Visibility& visibility) : shared_(visibility) {}

    bool is_alive(DiskTuple tuple);
    bool is_deleted(DiskTuple tuple);
    // Whether it was dead already when the backup started.
    bool was_dead_at_start(DiskTuple tuple);

   private:
    bool committed(Xid xid);
    Xid deleter_of(DiskTuple tuple);
    Xid stored_updater(std::uint32_t multixact);
    std::uint32_t first_member(std::uint32_t multixact);
    const std::uint8_t* stored_page(const char* folder, std::uint32_t page);

    const Visibility& shared_;
    SegmentKey segment_key_;
    std::shared_ptr<const std::string> segment_;
    Xid last_xid_{};  // neighbouring tuples mostly have the same
    bool last_committed_ = false;
  };

  explicit Visibility(const BaseBackup& backup) : backup_(backup) {}

  // Takes the Transaction and MultiXact records from the backup's start up to that point.
  void take(const Record& record);

  bool is_alive(DiskTuple tuple) const { return Reader(*this).is_alive(tuple); }

 private:
  static constexpr std::uint32_t kXidsPerBitmap = 1 << 15;

  struct MultiXact {
    std::uint32_t first_member = 0;
    Xid updater{};  // 0 if all its members only lock
  };

  struct SegmentCache {
    std::mutex mutex;
    std::map<SegmentKey, std::shared_ptr<const std::string>> segments;
  };

  bool committed_in_wal(Xid xid) const;
  std::shared_ptr<const std::string> segment(SegmentKey key) const;

  const BaseBackup& backup_;
  std::unordered_map<std::uint32_t, std::bitset<kXidsPerBitmap>> logged_commits_;
  std::unordered_map<std::uint32_t, MultiXact> logged_multixacts_;
  std::shared_ptr<SegmentCache> cache_ = std::make_shared<SegmentCache>();  // copies share it
};

}  // namespace walsift
