#include "sink/compare/table_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

namespace walsift {
namespace {

constexpr std::uint64_t kRowsPerBucket = 64, kMinBuckets = 16, kMaxBuckets = 1 << 15;
constexpr std::size_t kDoubtfulBytes = 4 << 20, kMaxUndecided = 10;

std::span<StoredRow> versions_of(std::vector<StoredRow>& rows, std::uint64_t id) {
  return std::ranges::equal_range(rows, id, {}, &StoredRow::id);
}

bool is_open(const StoredRow& row) { return row.is_settled == 0 && row.is_misplaced == 0; }

// A version may be there twice, as a batch may be sent twice.
bool settle_version(std::vector<StoredRow>& later, const HashedRows& rows, std::size_t row,
                    std::uint64_t hash) {
  bool has_other_content = false;
  for (StoredRow& stored : versions_of(later, rows.ids[row])) {
    if (!is_open(stored) || stored.lsn != rows.number(Meta::kLsn, row) ||
        stored.seq != rows.number(Meta::kSeq, row) || (stored.is_marker != 0) != rows.is_marker(row))
      continue;
    if (stored.hash == hash || rows.is_marker(row) || rows.has_unknown(row)) stored.is_settled = 1;
    has_other_content |= stored.is_settled == 0;
  }
  return !has_other_content;
}

bool settle_equal(std::span<StoredRow> rivals, std::uint64_t hash) {
  const auto same = std::ranges::find_if(
      rivals, [hash](const StoredRow& each) { return is_open(each) && each.hash == hash; });
  if (same != rivals.end()) same->is_settled = 1;
  return same != rivals.end();
}

// Whether `count` of the hashes have that sum.
bool is_sum_of_some(std::span<const std::uint64_t> hashes, std::uint64_t count, std::uint64_t sum) {
  if (count == 0 || count > hashes.size()) return count == 0 && sum == 0;
  return is_sum_of_some(hashes.subspan(1), count, sum) ||
         is_sum_of_some(hashes.subspan(1), count - 1, sum - hashes.front());
}

std::vector<StoredRow> of_shard(std::span<const StoredRow> rows, std::size_t shard) {
  std::vector<StoredRow> found;
  std::ranges::copy_if(rows, std::back_inserter(found),
                       [shard](const StoredRow& row) { return row.shard == shard; });
  return found;
}

// Returns false if there are more than `limit`.
bool gather_rows(std::deque<CopyTable>& shards, std::size_t limit, std::vector<StoredRow>& into,
                 const auto& ask) {
  for (CopyTable& shard : shards)
    std::ranges::copy(ask(shard, limit - into.size()), std::back_inserter(into));
  std::ranges::sort(into, {}, &StoredRow::id);
  return into.size() < limit;
}

}  // namespace

TableCheck::TableCheck(std::deque<CopyTable>& shards, const ComparedLayout& of, Setup setup)
    : shards_(shards), of_(of), setup_(std::move(setup)) {
  if (setup_.buckets.count == 0) {
    read_digests();
  } else {
    read_lists();
  }
  gather_rows(shards_, setup_.max_rows, later_, std::mem_fn(&CopyTable::later_rows));
}

void TableCheck::read_digests() {
  for (CopyTable& shard : shards_) stored_rows_ += shard.stored_rows();
  const std::uint64_t count =
      std::bit_ceil(std::clamp(stored_rows_ / kRowsPerBucket, kMinBuckets, kMaxBuckets));
  setup_.buckets.count = static_cast<std::uint32_t>(count);
  surplus_.resize(count);
  for (CopyTable& shard : shards_) {
    for (const BucketDigest& digest : shard.digests(setup_.buckets)) {
      surplus_.at(digest.bucket).rows += digest.rows;
      surplus_.at(digest.bucket).sum += digest.sum;
    }
  }
}

void TableCheck::read_lists() {
  const Buckets& buckets = setup_.buckets;
  chosen_.resize(buckets.count);
  for (const std::uint32_t bucket : buckets.chosen) chosen_[bucket] = true;
  const auto current = [&](CopyTable& shard, std::size_t limit) {
    return shard.current_rows(buckets, limit);
  };
  const auto markers = [&](CopyTable& shard, std::size_t limit) { return shard.markers(buckets, limit); };
  overflows_ =
      !gather_rows(shards_, setup_.max_rows, current_, current) ||
      (setup_.repairs && !gather_rows(shards_, setup_.max_rows - current_.size(), markers_, markers));
}

// The source's rows

void TableCheck::take_changes(const HashedRows& rows) {
  std::vector<std::size_t> doubtful;
  for (std::size_t row = 0; row < rows.ids.size(); ++row) {
    touched_.insert(rows.ids[row]);
    if (!settle_version(later_, rows, row, rows.hashes[row])) doubtful.push_back(row);
  }
  if (!doubtful.empty()) doubtful_later_.append(rows, doubtful);
  if (doubtful_later_.block.size() >= kDoubtfulBytes) settle_later_doubts();
}

void TableCheck::settle_later_doubts() {
  const HashedRows rows = std::exchange(doubtful_later_, {});
  if (rows.ids.empty()) return;
  const std::vector<JudgedRow> judged = shards_.front().judge(rows);
  for (std::size_t row = 0; row < judged.size(); ++row) settle_version(later_, rows, row, judged[row].hash);
}

// A large value that has been replaced since may be in no WAL at hand. Its row is about to be replaced too.
void TableCheck::take_first_images(const HashedRows& rows) {
  std::vector<std::size_t> doubtful;
  for (std::size_t row = 0; row < rows.ids.size(); ++row) {
    if (rows.is_marker(row)) continue;
    if (!rows.has_unknown(row)) {
      take_row(rows, row, doubtful);
      continue;
    }
    for (StoredRow& stored : versions_of(current_, rows.ids[row])) stored.is_settled = 1;
  }
  doubt(rows, doubtful);
}

void TableCheck::take_rows(const HashedRows& rows, bool are_later) {
  std::vector<std::size_t> doubtful;
  for (std::size_t row = 0; row < rows.ids.size(); ++row) {
    if (!are_later || !touched_.contains(rows.ids[row])) take_row(rows, row, doubtful);
  }
  doubt(rows, doubtful);
}

void TableCheck::take_row(const HashedRows& rows, std::size_t row, std::vector<std::size_t>& doubtful) {
  const std::uint64_t id = rows.ids[row], hash = rows.hashes[row];
  const std::size_t bucket = setup_.buckets.of(id);
  ++rows_;
  if (rows.has_unknown(row)) ++unknown_;
  if (lists() && !chosen_[bucket]) return;
  if (!versions_of(later_, id).empty()) {
    if (!lists()) left_out_.emplace(bucket, hash);
  } else if (!lists()) {
    --surplus_[bucket].rows;
    surplus_[bucket].sum -= hash;
  } else if (!settle_equal(versions_of(current_, id), hash)) {
    doubtful.push_back(row);
  }
}

void TableCheck::doubt(const HashedRows& from, std::span<const std::size_t> rows) {
  if (!rows.empty()) doubtful_.append(from, rows);
  if (doubtful_.block.size() >= kDoubtfulBytes) settle_doubts();
}

// The server has the last word, as it may keep a value in another form, or have let it expire.
void TableCheck::settle_doubts() {
  const HashedRows rows = std::exchange(doubtful_, {});
  if (rows.ids.empty()) return;
  CopyTable& table = shards_.front();
  const bool needs_judge = table.has_ttl() || std::ranges::any_of(rows.ids, [this](std::uint64_t id) {
                             return !versions_of(current_, id).empty();
                           });
  const std::vector<JudgedRow> judged =
      needs_judge ? table.judge(rows) : std::vector<JudgedRow>(rows.ids.size());
  std::vector<std::size_t> wrong_rows;
  std::vector<const StoredRow*> rivals;
  for (std::size_t row = 0; row < judged.size(); ++row) {
    const std::span<StoredRow> stored = versions_of(current_, rows.ids[row]);
    if (settle_equal(stored, judged[row].hash)) continue;
    const auto rival = std::ranges::find_if(stored, is_open);
    if (rival != stored.end()) {
      rival->is_settled = 1;
      // A history keeps the earlier changes of a row whose last one has expired.
      if (of_.layout.design.mode == Mode::kHistory && judged[row].has_expired != 0 && table.can_tell_expiry())
        continue;
    } else if (judged[row].has_expired != 0 && !table.can_tell_expiry()) {
      ++perhaps_expired_;
      continue;
    } else if (judged[row].has_expired != 0 || (table.has_ttl() && touched_.contains(rows.ids[row]))) {
      continue;
    }
    wrong_rows.push_back(row);
    rivals.push_back(rival != stored.end() ? &*rival : nullptr);
  }
  if (wrong_rows.empty()) return;
  HashedRows wrong;
  wrong.append(rows, wrong_rows);
  note_wrong_rows(wrong, rivals);
  if (setup_.repairs && setup_.may_write()) write(wrong, rivals);
}

// Each gets the lowest version that wins. So it outranks no real change, and a failover does not take it
// back. A rival may lie in another partition or place, and then needs a marker, with the version in between.
void TableCheck::write(HashedRows& wrong, std::span<const StoredRow* const> rivals) {
  const Arrangement& design = of_.layout.design;
  const bool may_move = !design.placing.empty() && design.mode != Mode::kHistory;
  const std::uint64_t step = may_move ? 2 : 1;
  for (std::size_t row = 0; row < wrong.ids.size(); ++row) {
    std::pair<std::uint64_t, std::uint64_t> version;
    for (auto* const rows : {&current_, &markers_}) {
      for (const StoredRow& stored : versions_of(*rows, wrong.ids[row]))
        version = std::max(version, {stored.lsn, std::max(stored.seq, stored.seq + step)});
    }
    wrong.set_number(Meta::kLsn, row, version.first);
    wrong.set_number(Meta::kSeq, row, version.second);
  }
  std::vector<StoredRow> replaced;
  for (const StoredRow* const rival : rivals) {
    if (may_move && rival != nullptr) replaced.push_back(*rival);
  }
  for (std::size_t shard = 0; shard < shards_.size(); ++shard) {
    shards_[shard].insert(wrong);
    shards_[shard].remove(of_shard(replaced, shard));
  }
}

// The verdict

void TableCheck::note_wrong_rows(const HashedRows& wrong, std::span<const StoredRow* const> rivals) {
  const auto missing = static_cast<std::size_t>(std::ranges::count(rivals, nullptr));
  differences_.missing += missing;
  differences_.changed += rivals.size() - missing;
  std::vector<std::string>& examples = differences_.examples;
  for (std::size_t row = 0; row < rivals.size() && examples.size() < Differences::kMaxExamples; ++row) {
    HashedRows one;
    one.append(wrong, {&row, 1});
    const RowDescription right = shards_.front().describe(one).at(0);
    if (rivals[row] == nullptr) {
      examples.push_back("missing: " + right.key);
      continue;
    }
    std::set<std::string> columns;
    for (const RowDescription& stored : shards_[rivals[row]->shard].describe({rivals[row], 1})) {
      for (std::size_t i = 0; i < right.cells.size(); ++i) {
        if (right.cells[i] != stored.cells[i]) columns.insert(of_.fields[of_.hashed.content[i]].name);
      }
    }
    examples.push_back(fmt::format("changed: {} ({})", right.key, fmt::join(columns, ", ")));
  }
}

void TableCheck::note_stored_rows(std::span<const StoredRow> rows, std::string_view what) {
  std::vector<std::string>& examples = differences_.examples;
  for (const StoredRow& row : rows | std::views::take(Differences::kMaxExamples - examples.size())) {
    for (const RowDescription& stored : shards_[row.shard].describe({&row, 1}) | std::views::take(1))
      examples.push_back(
          fmt::format("{}: {}", row.is_misplaced != 0 ? "on the wrong shard" : what, stored.key));
  }
}

// A later row that came while the digests were being taken may or may not have hidden its earlier version.
Buckets TableCheck::suspects() {
  settle_later_doubts();
  std::set<std::size_t> forged;
  for (const StoredRow& row : later_) {
    if (row.is_settled == 0) forged.insert(setup_.buckets.of(row.id));
  }
  Buckets buckets{setup_.buckets.count};
  for (std::uint32_t bucket = 0; bucket < buckets.count; ++bucket) {
    std::vector<std::uint64_t> undecided;
    for (auto [at, end] = left_out_.equal_range(bucket); at != end && undecided.size() < kMaxUndecided; ++at)
      undecided.push_back(at->second);
    if (forged.contains(bucket) || !is_sum_of_some(undecided, surplus_[bucket].rows, surplus_[bucket].sum))
      buckets.chosen.push_back(bucket);
  }
  return buckets;
}

Differences TableCheck::finish() {
  settle_later_doubts();
  settle_doubts();
  std::erase_if(current_, [this](const StoredRow& row) {
    return row.is_settled != 0 || !versions_of(later_, row.id).empty();
  });
  std::erase_if(later_, [this](const StoredRow& row) {
    return row.is_settled != 0 || !chosen_[setup_.buckets.of(row.id)];
  });
  differences_.extra = current_.size();
  differences_.forged = later_.size();
  note_stored_rows(current_, "extra");
  note_stored_rows(later_, "forged");
  for (std::size_t shard = 0; setup_.repairs && shard < shards_.size() && setup_.may_write(); ++shard) {
    shards_[shard].remove(of_shard(current_, shard));
    shards_[shard].erase(of_shard(later_, shard));
  }
  return differences_;
}

}  // namespace walsift
