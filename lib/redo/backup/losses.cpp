#include "redo/backup/losses.h"

#include <fmt/core.h>

#include <algorithm>

namespace walsift {
namespace {

constexpr std::size_t kMostRangesListed = 200;

std::string counted_list(const NumberSet& numbers, std::string_view noun) {
  const std::string list = numbers.text(kMostRangesListed);
  if (numbers.size() == 1) return fmt::format("{} {}", noun, list);
  return fmt::format("{} {}s in {}", numbers.size(), noun, list);
}

}  // namespace

void NumberSet::for_each_range(std::uint64_t joined_gap,
                               const std::function<void(std::uint64_t, std::uint64_t)>& visit) const {
  std::optional<std::pair<std::uint64_t, std::uint64_t>> open;
  for (const auto& [chunk, bits] : chunks_) {
    for (std::uint32_t bit = 0; bit < kChunk; ++bit) {
      if (!bits[bit]) continue;
      const std::uint64_t number = std::uint64_t{chunk} * kChunk + bit;
      if (open && number - open->second > joined_gap) {
        visit(open->first, open->second);
        open.reset();
      }
      open = {open ? open->first : number, number};
    }
  }
  if (open) visit(open->first, open->second);
}

std::string NumberSet::text(std::size_t most) const {
  for (std::uint64_t gap = 1;; gap *= 2) {
    std::string list;
    std::size_t count = 0;
    for_each_range(gap, [&](std::uint64_t first, std::uint64_t last) {
      if (++count > most) return;
      list += fmt::format("{}{}", list.empty() ? "" : ", ", first);
      if (last != first) list += fmt::format("-{}", last);
    });
    if (count <= most) return list;
  }
}

std::uint64_t NumberSet::size() const {
  std::uint64_t count = 0;
  for (const auto& [chunk, bits] : chunks_) count += bits.count();
  return count;
}

void Losses::add(std::string loss) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(general_, loss) == 0) general_.push_back(std::move(loss));
}

void Losses::set_wal_end(Lsn lsn, std::string cause) {
  const std::lock_guard lock(mutex_);
  if (!wal_end_ || wal_end_->first < lsn) wal_end_ = {lsn, std::move(cause)};
}

void Losses::add_file(const RelFile& file, std::string cause) {
  const std::lock_guard lock(mutex_);
  blocks_.try_emplace({file, std::move(cause)});
}

void Losses::add_block(const RelFile& file, std::uint32_t block, const std::string& cause) {
  const std::lock_guard lock(mutex_);
  blocks_[{file, cause}].add(block);
}

void Losses::add_transaction(Xid xid, const std::string& cause) {
  const std::lock_guard lock(mutex_);
  transactions_[cause].add(raw(xid));
}

std::vector<std::string> Losses::lines(const std::function<std::string(const RelFile&)>& name_of) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all = general_;
  if (wal_end_) {
    all.push_back(fmt::format("all that committed from {} on, and the rows that it changed or deleted: {}",
                              wal_end_->first.text(), wal_end_->second));
  }
  for (const auto& [key, blocks] : blocks_) {
    const auto& [file, cause] = key;
    const std::string name = name_of(file),
                      number = fmt::format("file {}/{}", raw(file.database), raw(file.number));
    all.push_back(fmt::format("{}{}: {}", name.empty() ? number : fmt::format("{} ({})", name, number),
                              blocks.size() == 0 ? "" : ", " + counted_list(blocks, "block"), cause));
  }
  for (const auto& [cause, xids] : transactions_)
    all.push_back(fmt::format("{}: {}", counted_list(xids, "transaction"), cause));
  return all;
}

}  // namespace walsift
