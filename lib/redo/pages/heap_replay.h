#pragma once

#include <span>
#include <vector>

#include "pg/record/record.h"
#include "redo/pages/page_store.h"

namespace walsift {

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
    kImage,      // `after` is the whole page; comes before the other changes of its record
  };

  Kind kind{};
  std::uint16_t index = 0;  // of the tuple in a multi-insert, or of the image in its record
  Tid old_tid, new_tid;
  Bytes before, after;
};

// Applies the records of one database to its pages, which yields the tuples that they do not log.
class HeapReplay {
 public:
  explicit HeapReplay(PageStore& pages) : pages_(pages), images_(Record::kMaxBlocks * kBlockSize) {}

  // Takes a Heap, Heap2 or XLOG record that has blocks in `file`. Of each tuple, `limit` bytes are kept for
  // later records. The result lives until the next call, and until the store is trimmed.
  std::span<const TupleChange> apply(const Record& record, PageStore::FilePages& file, std::size_t limit);

  // Keeping inserted rows is wasted on a table that only grows. So once a file has had this many inserts and
  // no other change, its new pages are left out, and an update that comes after all finds its row unknown.
  void limit_appends(std::size_t count) { append_limit_ = count; }
  bool has_left_out_pages() const { return has_left_out_pages_; }

 private:
  void take_image(const BlockRef& block);
  void apply_heap();
  void insert();
  void multi_insert();
  void remove();
  void update();
  void confirm();
  void overwrite();

  const BlockRef& block(std::uint8_t id) const;
  HeapPage& page(const BlockRef& block) { return pages_.change(*file_, block.number, record_->lsn()); }
  bool leaves_out(const BlockRef& block);
  HeapPage& target_page(const BlockRef& block);
  Bytes imaged_tuple(const BlockRef& block, std::uint16_t offset) const;
  void keep(HeapPage& page, std::uint16_t offset, Bytes tuple) const;

  PageStore& pages_;
  const Record* record_ = nullptr;
  PageStore::FilePages* file_ = nullptr;
  std::size_t limit_ = 0;
  std::size_t append_limit_ = SIZE_MAX;
  bool has_left_out_pages_ = false;
  std::vector<TupleChange> changes_;
  std::vector<std::uint8_t> images_;  // by block id
  Buffer rebuilt_;
};

}  // namespace walsift
