// The SQLite file of a ToastStore: the buckets of its index, and what a crash must leave consistent with
// them.
#pragma once

#include <exception>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "redo/values/toast_store.h"
#include "redo/values/value_log.h"

struct sqlite3;
struct sqlite3_stmt;

namespace walsift {

// A few kilobytes of the index, as value_index.h numbers them.
struct BucketKey {
  LocalFile file;
  std::int64_t number = 0;

  auto operator<=>(const BucketKey&) const = default;
};

// Changes last only once they are committed. A failure may take back all that were not, so no commit succeeds
// after one. Committed changes can still be undone until they are settled.
class ToastDatabase {
 public:
  using Reader = std::function<void(Bytes)>;

  // An empty path gives a temporary one, which undoes nothing. It is opened on first use.
  explicit ToastDatabase(std::string path);

  bool exists() const { return database_ != nullptr; }
  // Version 1 held the chunks themselves, and can only be read.
  bool is_version_1() const { return version_ == 1; }
  void read_version_1(const std::function<void(LocalFile, const ToastChunk&)>& take);

  // Empty content removes the bucket. `logged` is the latest LSN that it holds.
  void write(BucketKey key, Bytes content, Lsn logged);
  void read(BucketKey key, const Reader& take);
  // The first `limit` bucket numbers from `first` up to `last`.
  std::vector<std::int64_t> numbers(BucketKey first, std::int64_t last, std::size_t limit);
  std::vector<BucketKey> logged_since(Lsn lsn);
  std::set<LocalFile> files();

  // The ranges that are to be wiped before the changes are settled.
  void add_freed(std::span<const LogRange> ranges);
  bool has_freed();
  void for_each_freed(const std::function<void(LogRange)>& visit);

  Lsn position();
  std::vector<SegmentUse> segments();
  void set_state(Lsn position, std::span<const SegmentUse> segments);

  void settle();
  void undo();
  void commit();

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;
  using Numbers = std::initializer_list<std::int64_t>;

  void open();
  void begin();
  Statement prepare(const char* sql);
  void execute(const std::string& sql);
  static sqlite3_stmt* bind(const Statement& statement, Numbers numbers);
  bool step(sqlite3_stmt* statement);
  void put_blob(const Statement& statement, Numbers numbers, Bytes content);
  Bytes checked_blob(sqlite3_stmt* statement);
  [[noreturn]] void fail();

  std::string path_;
  int version_ = 0;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  Statement insert_, delete_, select_, list_, remember_;
  std::exception_ptr failure_;
};

}  // namespace walsift
