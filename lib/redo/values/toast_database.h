#pragma once

#include <exception>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "redo/values/toast_store.h"

struct sqlite3;
struct sqlite3_stmt;

namespace walsift {

// The on-disk part of a ToastStore. Changes last only once they are committed. A failure may take back
// all that were not, so no commit succeeds after one.
class ToastDatabase {
 public:
  // An empty path gives a temporary one.
  explicit ToastDatabase(std::string path);

  void write(ToastKey key, std::uint32_t sequence, Bytes data);
  bool contains(ToastKey key, std::uint32_t sequence);
  // The chunks of the values from `first` up to `last`, in the same file.
  void read(ToastKey first, Oid last, const std::function<void(const ToastChunk&)>& take);
  std::set<LocalFile> files();
  void erase(ToastKey key);
  void erase(LocalFile file);
  // Keys that are to be erased once the export has saved `position`. Value 0 stands for a whole file.
  void set_doomed(Lsn position, std::span<const ToastKey> keys);
  std::vector<ToastKey> doomed_by(Lsn position);
  void start_sync();
  void commit();

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  static sqlite3* open(const std::string& path);
  void create_schema();
  Statement prepare(const char* sql);
  void execute(const std::string& sql);
  void begin();
  static sqlite3_stmt* bind(const Statement& statement, LocalFile file,
                            std::initializer_list<std::int64_t> numbers);
  bool step(sqlite3_stmt* statement);
  [[noreturn]] void fail();

  std::string path_;
  std::optional<File> file_;  // outlives the connection, as closing it drops SQLite's locks
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  Statement insert_, select_, delete_;
  std::exception_ptr failure_;
};

}  // namespace walsift
