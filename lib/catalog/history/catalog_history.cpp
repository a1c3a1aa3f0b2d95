#include "catalog/history/catalog_history.h"

#include <algorithm>

#include "catalog/decode_row.h"
#include "pg/record/packed.h"

// The log is a sequence of these, in the host's byte order:
//   | 'C' | xid | lsn | partial | hidden | count | subxids | count | announced |
//   | 'r' | lsn | catalog | size | tuple before | size | tuple after |

namespace walsift {
namespace {

constexpr char kCommitTag = 'C', kChangeTag = 'r';
constexpr std::size_t kLargestCommitBlock = 4 << 20;

template <class T>
void append_counted(Buffer& out, std::span<const T> items) {
  out.append_raw(static_cast<std::uint32_t>(items.size()));
  out.append(Bytes(reinterpret_cast<const std::uint8_t*>(items.data()), items.size_bytes()));
}

template <class T>
std::vector<T> read_counted(ByteCursor& in) {
  const auto items = Packed<T>::counted(in, "items");
  return {items.begin(), items.end()};
}

Bytes read_logged_tuple(ByteCursor& in) { return in.take(in.read<std::uint32_t>("size"), "tuple"); }

}  // namespace

void CatalogCommitLog::add_commit(const CatalogCommit& commit) {
  if (newest_.size() > std::min(memory_, kLargestCommitBlock)) {
    if (!spill_file_) spill_file_ = std::make_unique<SpillFile>();
    spilled_.push_back(spill_file_->write(newest_.bytes()));
    newest_.clear();
  }
  newest_.append(kCommitTag);
  newest_.append_raw(commit.xid);
  newest_.append_raw(commit.lsn);
  newest_.append_raw(commit.partial);
  newest_.append_raw(commit.hidden);
  append_counted<Xid>(newest_, commit.subxids);
  append_counted<Oid>(newest_, commit.announced);
}

void CatalogCommitLog::add_change(Lsn lsn, Oid catalog, Bytes before, Bytes after) {
  newest_.append(kChangeTag);
  newest_.append_raw(lsn);
  newest_.append_raw(catalog);
  append_counted(newest_, before);
  append_counted(newest_, after);
}

void CatalogCommitLog::for_each(Lsn start, const std::function<void(const CatalogCommit&)>& visit) const {
  Buffer block;
  for (const SpillFile::Extent extent : spilled_) {
    spill_file_->read(extent, block);
    for_each_in(block.bytes(), start, visit);
  }
  for_each_in(newest_.bytes(), start, visit);
}

void CatalogCommitLog::for_each_in(Bytes block, Lsn start,
                                   const std::function<void(const CatalogCommit&)>& visit) const {
  for (ByteCursor in(block); !in.rest().empty();) {
    in.skip(1, "tag");
    CatalogCommit commit{.xid = in.read<FullXid>("xid"),
                         .lsn = in.read<Lsn>("LSN"),
                         .partial = read_bool(in, "partial"),
                         .hidden = read_bool(in, "hidden"),
                         .subxids = read_counted<Xid>(in),
                         .announced = read_counted<Oid>(in)};
    while (!in.rest().empty() && in.rest().front() == kChangeTag) {
      in.skip(1, "tag");
      const Lsn lsn = in.read<Lsn>("LSN");
      const Oid catalog = in.read<Oid>("catalog");
      const Bytes before = read_logged_tuple(in), after = read_logged_tuple(in);
      if (commit.lsn < start) continue;
      try {
        commit.changes.push_back({lsn, decode_catalog_change(catalog, before, after, major_)});
      } catch (Error& error) {
        error.locate("at " + lsn.text());
        throw;
      }
    }
    if (commit.lsn >= start) visit(commit);
  }
}

}  // namespace walsift
