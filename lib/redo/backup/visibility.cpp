#include "redo/backup/visibility.h"

#include <fmt/core.h>

#include <utility>

#include "pg/record/multixact.h"
#include "pg/record/standby.h"
#include "pg/record/xact.h"
#include "pg/version/file_layout.h"

namespace walsift {
namespace {

// Each of these folders holds one array, cut into files of 32 pages.
constexpr const char* kStatusFolder = "pg_xact";               // 2 bits for each xid
constexpr const char* kOffsetFolder = "pg_multixact/offsets";  // the index of each multixact's first member
constexpr const char* kMemberFolder = "pg_multixact/members";  // groups of | 4 status bytes | 4 xids |
constexpr std::uint32_t kPagesPerSegment = 32;
constexpr std::uint32_t kXidsPerPage = kBlockSize * 4;
constexpr std::size_t kGroupSize = 20;
constexpr std::uint32_t kMembersPerPage = kBlockSize / kGroupSize * 4;

// Freezing is not replayed, so xids must not come round to those that the backup has.
constexpr std::uint32_t kMaxXidsSinceStart = 2'000'000'000;
constexpr std::size_t kMaxSegmentsKept = 128;
constexpr std::uint32_t kMaxMembers = 1 << 20;

}  // namespace

std::size_t Visibility::offset_size() const { return file_layout(backup_.major()).multixact_offset_size; }

std::string Visibility::file_name(SegmentKey key) const {
  const bool is_long = std::string_view(key.first) == kMemberFolder && offset_size() == sizeof(std::uint64_t);
  return fmt::format("{}/{:0{}X}", key.first, key.second, is_long ? 15 : 4);
}

void Visibility::take(const Record& record) {
  if (record.rmgr() == Rmgr::kTransaction && is_commit(xact_op(record.info()))) {
    const XactEnd commit = parse_xact_end(record);
    const auto note = [this](Xid xid) {
      logged_commits_[raw(xid) / kXidsPerBitmap].set(raw(xid) % kXidsPerBitmap);
    };
    const std::uint32_t since_start = raw(commit.xid) - raw(narrow(backup_.checkpoint().next_xid));
    if (since_start > kMaxXidsSinceStart && !began_before_start(commit.xid))
      throw Error("two billion transactions lie between the backup and this one", "Use a later backup.");
    note(commit.xid);
    for (const Xid xid : commit.subxids) note(xid);
  } else if (record.rmgr() == Rmgr::kMultiXact && multixact_op(record.info()) == MultiXactOp::kCreateId) {
    const MultiXactCreate create = parse_multixact_create(record);
    MultiXact multixact{create.offset};
    for (const MultiXactMember member : create.members) {
      if (member.updates()) multixact.updater = member.xid;
    }
    // Tuples ask only for those with an updater; the others serve to tell where a stored one's members end.
    if (multixact.updater != Xid{} || !precedes(Xid{backup_.checkpoint().next_multi}, Xid{create.id})) {
      logged_multixacts_[create.id] = multixact;
    }
  } else if (record.rmgr() == Rmgr::kStandby && standby_op(record.info()) == StandbyOp::kRunningXacts &&
             !running_) {
    const RunningXacts running = parse_running_xacts(record);
    running_ = Running{running.oldest_running_xid, running.next_xid};
    if (running.subxids_overflowed) return;
    std::unordered_set<Xid>& all = running_->all.emplace();
    for (const Xid xid : running.xids) all.insert(xid);
    for (const Xid xid : running.subxids) all.insert(xid);
  }
}

bool Visibility::may_have_ended_unseen(Xid xid) const {
  if (const Xid bound = backup_.first_doubtful_xid(); bound != Xid{} && precedes(xid, bound)) return false;
  if (!running_) return true;
  if (precedes(xid, running_->oldest)) return false;
  return !running_->all || !precedes(xid, running_->next) || running_->all->contains(xid);
}

bool Visibility::committed_in_wal(Xid xid) const {
  const auto bitmap = logged_commits_.find(raw(xid) / kXidsPerBitmap);
  return bitmap != logged_commits_.end() && bitmap->second[raw(xid) % kXidsPerBitmap];
}

std::shared_ptr<const Visibility::Segment> Visibility::segment(SegmentKey key) const {
  const std::lock_guard lock(cache_->mutex);
  auto& segments = cache_->segments;
  if (const auto kept = segments.find(key); kept != segments.end()) return kept->second;
  if (segments.size() >= kMaxSegmentsKept) segments.clear();
  auto content = std::make_shared<Segment>();
  content->damage = damage_from([&] { content->bytes = backup_.files().read(file_name(key)); });
  return segments[key] = std::move(content);
}

bool Visibility::Reader::is_alive(DiskTuple tuple) {
  const bool hinted = (tuple.infomask() & DiskTuple::kXminCommitted) != 0;
  if (!hinted && (tuple.hinted_aborted() || !committed(tuple.xmin()))) return false;
  if (hinted && !tuple.is_frozen() && shared_.backup_.is_data_directory()) check_hint(tuple.xmin());
  return !is_deleted(tuple);
}

// Nothing else shows that a data directory's pg_xact was wiped, or that its pg_wal lacks its last segments.
void Visibility::Reader::check_hint(Xid xid) {
  if (xid == std::exchange(last_hint_, xid) || raw(xid) < kFirstNormalXid || shared_.committed_in_wal(xid))
    return;
  const bool is_stored = shared_.began_before_start(xid);
  const std::uint8_t* const page = is_stored ? find_status_page(xid) : nullptr;
  if (is_stored && (page == nullptr || shows_commit(page, xid))) return;
  throw DamageError(
      fmt::format("\"{}\"", shared_.backup_.files().path()),
      fmt::format("its pages show that transaction {} committed, but {} does not", raw(xid),
                  is_stored ? shared_.file_name({kStatusFolder, raw(xid) / kXidsPerPage / kPagesPerSegment})
                            : "its pg_wal"),
      fmt::format("Put the server's own {} back, whole, or use a backup.", is_stored ? "pg_xact" : "pg_wal"));
}

const std::uint8_t* Visibility::Reader::find_status_page(Xid xid) {
  return find_page(kStatusFolder, raw(xid) / kXidsPerPage);
}

bool Visibility::Reader::shows_commit(const std::uint8_t* status_page, Xid xid) {
  const std::uint32_t index = raw(xid) % kXidsPerPage;
  return (status_page[index / 4] >> (index % 4 * 2) & 3) == 1;
}

bool Visibility::Reader::is_deleted(DiskTuple tuple) {
  return tuple.has_deleter() && (tuple.hinted_deleted() || committed(deleter_of(tuple)));
}

bool Visibility::Reader::was_dead_at_start(DiskTuple tuple) {
  if (tuple.hinted_aborted() || tuple.xmin() == Xid{}) return true;
  const Xid oldest_running = shared_.backup_.checkpoint().oldest_active_xid;
  const bool had_ended = oldest_running != Xid{} && precedes(tuple.xmin(), oldest_running);
  if (had_ended && (tuple.infomask() & DiskTuple::kXminCommitted) == 0 && !committed(tuple.xmin()))
    return true;
  if (!tuple.has_deleter()) return false;
  const Xid deleter = deleter_of(tuple);
  return !shared_.committed_in_wal(deleter) && (tuple.hinted_deleted() || committed(deleter));
}

bool Visibility::Reader::committed(Xid xid) {
  if (raw(xid) < kFirstNormalXid) return xid != Xid{};
  if (xid == last_xid_) return last_committed_;
  const bool result = shared_.committed_in_wal(xid) ||
                      (shared_.began_before_start(xid) &&
                       shows_commit(stored_page(kStatusFolder, raw(xid) / kXidsPerPage), xid));
  last_xid_ = xid;
  last_committed_ = result;
  return result;
}

Xid Visibility::Reader::deleter_of(DiskTuple tuple) {
  if ((tuple.infomask() & DiskTuple::kXmaxIsMulti) == 0) return tuple.xmax();
  const auto logged = shared_.logged_multixacts_.find(raw(tuple.xmax()));
  return logged != shared_.logged_multixacts_.end() ? logged->second.updater
                                                    : stored_updater(raw(tuple.xmax()));
}

Xid Visibility::Reader::stored_updater(std::uint32_t multixact) {
  const bool is_stored = precedes(Xid{multixact}, Xid{shared_.backup_.checkpoint().next_multi});
  const std::uint64_t first = is_stored ? first_member(multixact) : 0;
  const std::uint64_t end = is_stored ? first_member(multixact == UINT32_MAX ? 1 : multixact + 1) : 0;
  // Narrow offsets wrap around.
  const std::uint64_t mask = shared_.offset_size() == sizeof(std::uint64_t) ? UINT64_MAX : UINT32_MAX;
  for (std::uint64_t index = first; index != end && ((end - first) & mask) <= kMaxMembers;
       index = (index + 1) & mask) {
    const std::uint8_t* const group =
        stored_page(kMemberFolder, index / kMembersPerPage) + index % kMembersPerPage / 4 * kGroupSize;
    const MultiXactMember member{load<Xid>(group + 4 + index % 4 * 4), MultiXactStatus{group[index % 4]}};
    if (member.xid != Xid{} && member.updates()) return member.xid;
  }
  throw DamageError(fmt::format("the pg_multixact of \"{}\" does not tell the members of multixact {}",
                                shared_.backup_.files().path(), multixact),
                    kUseSoundBackup);
}

std::uint64_t Visibility::Reader::first_member(std::uint32_t multixact) {
  if (const auto logged = shared_.logged_multixacts_.find(multixact);
      logged != shared_.logged_multixacts_.end())
    return logged->second.first_member;
  if (multixact == std::max(shared_.backup_.checkpoint().next_multi, 1U))
    return shared_.backup_.checkpoint().next_multi_offset;
  const std::uint64_t place = std::uint64_t{multixact} * shared_.offset_size();
  const std::uint8_t* const stored = stored_page(kOffsetFolder, place / kBlockSize) + place % kBlockSize;
  return shared_.offset_size() == sizeof(std::uint64_t) ? load<std::uint64_t>(stored)
                                                        : load<std::uint32_t>(stored);
}

const std::uint8_t* Visibility::Reader::find_page(const char* folder, std::uint64_t page) {
  if (const SegmentKey key(folder, page / kPagesPerSegment); key != segment_key_) {
    segment_ = shared_.segment(key);
    segment_key_ = key;
  }
  const std::size_t offset = page % kPagesPerSegment * kBlockSize;
  return offset + kBlockSize <= segment_->bytes.size() ? &to_bytes(segment_->bytes)[offset] : nullptr;
}

const std::uint8_t* Visibility::Reader::stored_page(const char* folder, std::uint64_t page) {
  if (const std::uint8_t* const found = find_page(folder, page)) return found;
  if (segment_->damage) throw DamageError(*segment_->damage);
  throw DamageError(fmt::format("{} of the backup \"{}\" is cut off", shared_.file_name(segment_key_),
                                shared_.backup_.files().path()),
                    kUseSoundBackup);
}

}  // namespace walsift
