// Records whose checksums have passed: their parts, their descriptions, page images and heap replay.

#include <map>

#include "base/cursor.h"
#include "base/utf8.h"
#include "catalog/decode_row.h"
#include "inspect/dump/record_json.h"
#include "inspect/dump/record_text.h"
#include "redo/pages/heap_replay.h"
#include "support.h"

namespace walsift::fuzz {
namespace {

void describe(const Record& record) {
  static std::map<int, RecordTypes> by_major;
  const RecordTypes& types = by_major.try_emplace(record.major().number, record.major()).first->second;
  Buffer out;
  RecordTextPrinter(types, record.major(), true, nullptr).print(record, out);
  out.clear();
  RecordJsonPrinter(types, nullptr).print(record, out);
  require(is_valid_utf8(out.text()), "JSON is UTF-8");
}

void read_as_catalog_rows(Bytes tuple, int major) {
  attempt([&] { mapped_catalog_of(tuple, major); });
  for_each_catalog(
      [&]<class Row>(const Row&) { attempt([&] { decode_catalog_row(Row::kOid, tuple, major); }); });
}

void replay(const Record& record, HeapReplay& heap, PageStore& pages, std::size_t limit) {
  if (record.rmgr() != Rmgr::kHeap && record.rmgr() != Rmgr::kHeap2 && record.rmgr() != Rmgr::kXlog) return;
  if (record.blocks().empty()) return;
  for (const TupleChange& change : heap.apply(record, pages.file({}), {.limit = limit})) {
    if (change.kind == TupleChange::Kind::kImage) continue;
    for (const Bytes tuple : {change.before, change.after}) {
      if (!tuple.empty()) read_as_catalog_rows(tuple, record.major().number);
    }
  }
}

}  // namespace

// The input is one record after another, and the last has whatever is left. The mode's top bits make the
// pages spill, and cut the tuples that they keep.
void run(std::uint8_t mode, Bytes input) {
  const Major& major = supported_majors()[(mode & 15U) % supported_majors().size()];
  PageStore pages((mode & 0x80) != 0 ? 0 : SIZE_MAX);
  HeapReplay heap(pages);
  Record record;
  for (Lsn lsn{8}; input.size() >= RawRecord::kHeaderSize; lsn = lsn + 8) {
    const std::size_t size =
        std::clamp<std::size_t>(load<std::uint32_t>(input.data()), RawRecord::kHeaderSize, input.size());
    std::vector<std::uint8_t> bytes(input.data(), input.data() + size);  // so that ASan sees its end
    input = input.subspan(size);
    store(bytes.data(), static_cast<std::uint32_t>(size));
    record.decode({bytes.data(), lsn}, major);
    attempt([&] { describe(record); });
    std::array<std::uint8_t, kBlockSize> page{};
    for (const BlockRef& block : record.blocks()) {
      if (block.has_image()) restore_page(block.image, page);
    }
    replay(record, heap, pages, (mode & 0x40) != 0 ? 40 : SIZE_MAX);
    pages.trim();
  }
}

}  // namespace walsift::fuzz
