// Writes the records that a server would for a random workload, and knows what each transaction did.
#pragma once

#include <fmt/core.h>

#include <deque>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "pg/record/heap.h"
#include "redo/pending_change.h"

namespace walsift {

inline std::string describe(const PendingChange& change) {
  return fmt::format("{} kind {} #{} file {} ({},{})->({},{}) {} -> {}", change.lsn.text(),
                     static_cast<int>(change.kind), change.index, raw(change.file.number),
                     change.old_tid.block, change.old_tid.offset, change.new_tid.block, change.new_tid.offset,
                     as_text(change.before), as_text(change.after));
}

class ModelServer {
 public:
  static constexpr Oid kDatabase{5}, kTablespace{1663};
  // It is followed until the first commit with invalidations, then skipped until the next, and so on.
  static constexpr Oid kChangingFile{103};
  static constexpr Oid kGrowingFile{104};
  static constexpr std::uint32_t kBlocks = 40, kOffsets = 12;

  struct Commit {
    Lsn lsn;
    std::vector<std::string> changes;

    bool operator==(const Commit&) const = default;
  };

  ModelServer(unsigned seed, int steps) : random_(seed) {
    for (int step = 0; step < steps; ++step) act(sessions_[below(sessions_.size())]);
  }

  const std::vector<RawRecord>& records() const { return records_; }
  const std::vector<Commit>& commits() const { return commits_; }
  // Makes the first update at or after this record name a line pointer that no page can have.
  Lsn damage_an_update(std::size_t from) {
    while (records_.at(from).rmgr() != Rmgr::kHeap || records_[from].info() != 0x20 ||
           records_[from].size() > 1000 || load<Oid>(records_[from].data + 36) == kChangingFile) {
      ++from;
    }
    bytes_[from].replace(bytes_[from].size() - 2, 2, "\xFF\xFF");
    return records_[from].lsn;
  }

 private:
  struct Page {
    Oid file{};
    std::uint32_t block = 0;
    std::map<std::uint16_t, std::string> tuples;
    bool is_logged = false;  // since the last checkpoint
  };
  struct Level {
    Xid xid{};
    std::vector<Xid> children;  // that have committed
    std::map<std::pair<Lsn, std::uint16_t>, std::string> changes;
  };
  struct Session {
    std::vector<Level> levels;
    std::vector<Xid> unreported;
  };

  template <class... Fields>
  static std::string packed(Fields... fields) {
    return (std::string(reinterpret_cast<const char*>(&fields), sizeof fields) + ...);
  }
  static std::string counted(const std::vector<Xid>& xids) {
    std::string bytes = packed(static_cast<std::uint32_t>(xids.size()));
    for (const Xid xid : xids) bytes += packed(xid);
    return bytes;
  }
  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::uint16_t some_offset() { return static_cast<std::uint16_t>(1 + below(kOffsets)); }

  // One column and no nulls.
  static std::string header() { return {"\1\0\0\0\x18\0", 6}; }
  std::string new_values() {
    return next_lsn_.text() + std::string(below(8) == 0 ? below(600) : below(30), 'v');
  }

  static std::string image_of(const Page& page) {
    std::string image(kBlockSize, '\0');
    std::size_t upper = kBlockSize;
    for (const auto& [offset, tuple] : page.tuples) {
      upper -= 18 + tuple.size();
      image.replace(upper + 18, tuple.size(), tuple);
      image.replace(20 + 4 * offset, 4, packed(std::uint32_t(upper | 1 << 15 | (18 + tuple.size()) << 17)));
    }
    return image.replace(12, 6,
                         packed(std::uint16_t{24 + 4 * kOffsets}, std::uint16_t(upper), std::uint16_t{8192}));
  }

  // A page's first change after a checkpoint has an image in place of its data.
  Lsn write(Rmgr rmgr, std::uint8_t info, Xid xid, const std::string& main,
            const std::vector<std::pair<Page*, std::string>>& blocks = {}) {
    std::string headers, parts;
    for (std::uint8_t id = 0; const auto& [page, data] : blocks) {
      if (std::exchange(page->is_logged, true)) {
        headers += packed(id++, std::uint8_t(data.empty() ? 0 : 0x20), std::uint16_t(data.size()));
        parts += data;
      } else {
        headers += packed(id++, std::uint8_t{0x10}, std::uint16_t{0}, std::uint16_t{8192}, std::uint16_t{0},
                          std::uint8_t{2});
        parts += image_of(*page);
      }
      headers += packed(RelFile{kTablespace, kDatabase, page->file}, page->block);
    }
    headers += main.size() < 256 && below(20) != 0 ? packed(std::uint8_t{255}, std::uint8_t(main.size()))
                                                   : packed(std::uint8_t{254}, std::uint32_t(main.size()));
    const std::string body = headers + parts + main;
    bytes_.push_back(packed(std::uint32_t(24 + body.size()), xid, Lsn{}, info, rmgr, std::uint16_t{0}, 0U) +
                     body);
    records_.push_back({to_bytes(bytes_.back()).data(), next_lsn_});
    return std::exchange(next_lsn_, next_lsn_ + align_up(bytes_.back().size(), 8));
  }

  Page& some_page(Oid file) {
    const auto block = static_cast<std::uint32_t>(below(kBlocks));
    return pages_.try_emplace({file, block}, Page{file, block}).first->second;
  }

  void note(Session& session, const Page& page, PendingChange change, const std::string& before,
            const std::string& after) {
    if (page.file == kChangingFile && !follows_changing_file_) return;
    change.file.number = page.file;
    change.before = to_bytes(before);
    change.after = to_bytes(after);
    session.levels.back().changes[{change.lsn, change.index}] = describe(change);
  }

  void act(Session& session) {
    if (session.levels.empty()) session.levels.push_back({next_xid()});
    const std::size_t choice = below(1000);
    Page& page = some_page(static_cast<Oid>(100 + below(4)));
    // The first session's transactions are long.
    if (choice < (&session == sessions_.data() ? 2 : 80)) return end_level(session, 1);
    if (choice < 160) return begin_subtransaction(session);
    if (choice < 260 && session.levels.size() > 1) return end_level(session, session.levels.size());
    if (choice == 260) return checkpoint();
    if (choice < 266) return append(session);
    if (choice < 272) return change_neighbours(session, page.file);
    if (choice < 300) return insert_many(session, page);
    if (choice < 500 || page.tuples.empty()) return insert(session, page, some_offset(), choice % 8 == 0);
    const std::uint16_t offset = std::next(page.tuples.begin(), below(page.tuples.size()))->first;
    if (choice < 600) return remove(session, page, offset);
    update(session, page, offset, choice < 800 ? page : some_page(page.file));
  }

  Xid next_xid() { return last_xid_ = Xid{raw(last_xid_) == UINT32_MAX ? 3 : raw(last_xid_) + 1}; }

  // A load, which fills one new page after the other. Nothing ever changes its rows.
  void append(Session& session) {
    for (std::size_t count = below(200); count > 0; --count, ++appended_) {
      const std::uint32_t block = appended_ / kOffsets;
      Page& page =
          pages_.try_emplace({kGrowingFile, block}, Page{kGrowingFile, block, {}, true}).first->second;
      insert(session, page, std::uint16_t(1 + appended_ % kOffsets), /*speculates=*/false);
    }
  }

  // One statement that goes through some pages.
  void change_neighbours(Session& session, Oid file) {
    const std::size_t kind = below(3);
    auto page = pages_.find({file, some_page(file).block});
    for (std::size_t count = below(12); count > 0 && page != pages_.end() && page->first.first == file;
         --count) {
      Page& changed = (page++)->second;
      for (std::uint16_t offset = 1; offset <= kOffsets; ++offset) {
        if (kind == 0) insert(session, changed, offset, below(10) == 0);
        if (kind == 1 && changed.tuples.contains(offset)) remove(session, changed, offset);
        if (kind == 2 && changed.tuples.contains(offset)) update(session, changed, offset, changed);
      }
    }
  }

  void insert(Session& session, Page& page, std::uint16_t offset, bool speculates) {
    const std::string& tuple = page.tuples[offset] = header() + new_values();
    const Xid xid = session.levels.back().xid;
    const Lsn lsn =
        write(Rmgr::kHeap, 0x00, xid, packed(offset, std::uint8_t(speculates ? 4 : 0)), {{&page, tuple}});
    if (speculates) write(Rmgr::kHeap, 0x50, xid, packed(offset), {{&page, ""}});
    note(session, page, {.lsn = lsn, .new_tid = {page.block, offset}}, "", tuple);
  }

  void insert_many(Session& session, Page& page) {
    const auto count = static_cast<std::uint16_t>(1 + below(kOffsets));
    std::string main = packed(std::uint16_t{0}, count), data;
    for (std::uint16_t offset = 1; offset <= count; ++offset) {
      const std::string& tuple = page.tuples[offset] = header() + new_values();
      main += packed(offset);
      data += std::string(data.size() % 2, '\0') + packed(std::uint16_t(tuple.size() - 5)) + tuple;
      note(session, page,
           {.lsn = next_lsn_, .new_tid = {page.block, offset}, .index = std::uint16_t(offset - 1)}, "",
           tuple);
    }
    write(Rmgr::kHeap2, 0x50, session.levels.back().xid, main, {{&page, data}});
  }

  void remove(Session& session, Page& page, std::uint16_t offset) {
    const Xid xid = session.levels.back().xid;
    const Lsn lsn = write(Rmgr::kHeap, 0x10, xid, packed(xid, offset, std::uint16_t{0}), {{&page, ""}});
    note(session, page, {.lsn = lsn, .old_tid = {page.block, offset}, .kind = PendingChange::Kind::kDelete},
         page.tuples.extract(offset).mapped(), "");
  }

  // Within a page it leaves out the first bytes of the values, which it keeps.
  void update(Session& session, Page& source, std::uint16_t old_offset, Page& target) {
    const std::uint16_t new_offset = some_offset();
    const bool stays = &source == &target;
    if (stays && new_offset == old_offset) return;
    const std::string before = source.tuples[old_offset], values = new_values();
    const std::string& after = target.tuples[new_offset] = before.substr(0, stays ? 9 : 6) + values;
    std::vector<std::pair<Page*, std::string>> blocks{
        {&target, (stays ? packed(std::uint16_t{3}) : "") + header() + values}};
    if (!stays) blocks.emplace_back(&source, "");
    const Xid xid = session.levels.back().xid;
    const std::uint8_t flags = stays ? HeapUpdate::kPrefixFromOld : 0;
    const Lsn lsn = write(Rmgr::kHeap, 0x20, xid,
                          packed(xid, old_offset, std::uint8_t{0}, flags, Xid{}, new_offset), blocks);
    note(session, source,
         {.lsn = lsn,
          .old_tid = {source.block, old_offset},
          .new_tid = {target.block, new_offset},
          .kind = PendingChange::Kind::kUpdate},
         before, after);
    source.tuples.erase(old_offset);
  }

  // A real server reports 64 at a time.
  void begin_subtransaction(Session& session) {
    session.levels.push_back({next_xid()});
    session.unreported.push_back(last_xid_);
    if (session.unreported.size() < 3) return;
    write(Rmgr::kTransaction, 0x50, last_xid_,
          packed(session.levels.front().xid) + counted(std::exchange(session.unreported, {})));
  }

  // Ends the level at `depth`, and those within it.
  void end_level(Session& session, std::size_t depth) {
    const auto pass_up = [&] {
      Level child = std::move(session.levels.back());
      session.levels.pop_back();
      Level& parent = session.levels.back();
      parent.children.push_back(child.xid);
      parent.children.insert(parent.children.end(), child.children.begin(), child.children.end());
      parent.changes.merge(child.changes);
    };
    while (session.levels.size() > depth) pass_up();
    const bool commits = below(5) != 0;
    if (commits && depth > 1) return pass_up();
    const Level& level = session.levels.back();
    const bool invalidates = commits && below(40) == 0;
    std::string main = packed(Timestamp{1}, invalidates ? 10U : 2U) + counted(level.children);
    if (invalidates) main += packed(1U) + std::string(16, '\0');
    const Lsn lsn = write(Rmgr::kTransaction, commits ? 0x80 : 0xA0, level.xid, main);
    if (commits) {
      commits_.push_back({lsn});
      for (const auto& [place, change] : level.changes) commits_.back().changes.push_back(change);
    }
    if (invalidates) {
      follows_changing_file_ = !follows_changing_file_;
      for (auto& [key, page] : pages_) page.is_logged &= page.file != kChangingFile;
    }
    session.levels.pop_back();
    if (depth == 1) session.unreported.clear();
  }

  void checkpoint() {
    const std::string main = packed(next_lsn_, 1U, 1U, 1U, 1U, std::uint64_t{raw(last_xid_)});
    write(Rmgr::kXlog, 0x10, Xid{}, main + std::string(64, '\0'));
    for (auto& [key, page] : pages_) page.is_logged = false;
  }

  std::mt19937 random_;
  std::deque<std::string> bytes_;
  std::vector<RawRecord> records_;
  std::vector<Commit> commits_;
  std::map<std::pair<Oid, std::uint32_t>, Page> pages_;
  std::vector<Session> sessions_{4};
  std::uint32_t appended_ = 0;
  Lsn next_lsn_{0x1000};
  Xid last_xid_{UINT32_MAX - 300};  // so that the counter wraps
  bool follows_changing_file_ = true;
};

}  // namespace walsift
