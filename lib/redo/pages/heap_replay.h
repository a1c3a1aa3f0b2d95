// Applies records to heap pages, which yields the tuples that they do not log.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "pg/record/record.h"
#include "redo/pages/page_store.h"

namespace walsift {

class EditForecast;
struct HeapUpdate;

// What a record did to one tuple, or a page that it shows. Tuples are in the form that Tuple reads, and empty
// where the WAL so far cannot tell them.
struct TupleChange {
  enum class Kind : std::uint8_t {
    kInsert,
    kUpdate,
    kDelete,
    kSpeculate,  // an insert that is no row yet
    kConfirm,    // now it is one
    kRetract,    // it never will be
    kDeparture,  // the `before` of an update whose new tuple is on a page of another share
    kImage,      // `after` is the page, for DiskPage; comes before the other changes of its record
  };

  Kind kind{};
  std::uint16_t index = 0;  // of the tuple in a multi-insert, or of the image in its record
  Tid old_tid, new_tid;
  Bytes before, after;
};

constexpr bool changes_a_row(TupleChange::Kind kind) { return kind <= TupleChange::Kind::kDelete; }

// An image that is logged for its own sake, not for a change or a hint.
bool logs_whole_pages(const Record& record);

// One of `count` parts into which all pages fall; `count` is a power of two. Redo is local to a page, so the
// shares need nothing of each other.
struct PageShare {
  // Neighbours stay together, so that a load fills one page after the other on the same core.
  static constexpr std::uint32_t kStripe = 8;

  std::uint32_t index = 0;
  std::uint32_t count = 1;

  static std::uint32_t of(Oid file_number, std::uint32_t block, std::uint32_t count) {
    return ((raw(file_number) * 0x9E3779B1U >> 16) + block / kStripe) & (count - 1);
  }
  bool has(const BlockRef& block) const { return of(block.file.number, block.number, count) == index; }
};

// What of a file is kept for later records. One that needs more finds its row unknown.
struct Keeping {
  std::size_t limit = HeapPage::kWholeTuples;  // of each tuple's bytes
  bool only_grows = false;                     // its new pages are left out
  const EditForecast* forecast = nullptr;      // only the tuples that this has are kept
};

class HeapReplay {
 public:
  // It leaves the pages of other shares alone.
  explicit HeapReplay(PageStore& pages, PageShare share = {}) : pages_(pages), share_(share) {}

  // Takes a Heap, Heap2 or XLOG record that has blocks in `file`. The result lives until the next call, and
  // until the store is trimmed.
  std::span<const TupleChange> apply(const Record& record, PageStore::FilePages& file,
                                     const Keeping& keeping = {});

 private:
  void take_image(const BlockRef& block);
  void apply_heap();
  void insert();
  void multi_insert();
  void remove();
  void update();
  void arrive(const HeapUpdate& header, const BlockRef& ref, HeapPage& target, TupleChange& change);
  void confirm();
  void overwrite();

  const BlockRef& block(std::uint8_t id) const;
  HeapPage& page(const BlockRef& block) { return pages_.change(*file_, block.number, record_->lsn()); }
  bool leaves_out(const BlockRef& block);
  HeapPage& target_page(const BlockRef& block);
  Bytes imaged_tuple(const BlockRef& block, std::uint16_t offset) const;
  void keep(const BlockRef& block, HeapPage& page, std::uint16_t offset, Bytes tuple) const;

  PageStore& pages_;
  PageShare share_;
  const Record* record_ = nullptr;
  PageStore::FilePages* file_ = nullptr;
  const Keeping* keeping_ = nullptr;
  std::vector<std::uint16_t> kept_offsets_;
  std::vector<TupleChange> changes_;
  std::array<Bytes, Record::kMaxBlocks> images_;  // by block id
  Buffer restored_, rebuilt_;
};

}  // namespace walsift
