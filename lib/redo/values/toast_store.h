// A store of large values by their chunks, and the forms in which those come.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pg/page/disk_page.h"
#include "redo/database_location.h"

namespace walsift {

// A row of a TOAST table.
struct ToastChunk {
  static constexpr std::size_t kFullSize = 1996;  // of every chunk but a value's last

  Oid value;
  std::uint32_t sequence;
  Bytes data;
};

// Nothing if the tuple does not have the shape of a chunk. This is how chunks are found in a file that the
// catalog does not know yet; a user's row that has the same shape is stored too, but never asked for.
std::optional<ToastChunk> parse_toast_chunk(Bytes tuple);

// Values are known by their file, not by the TOAST table's oid, so that storing them needs no catalog. That
// is enough, as whatever gives a TOAST table a new file also logs all of its content.
struct ToastKey {
  LocalFile file;
  Oid value{};

  auto operator<=>(const ToastKey&) const = default;
};

// Puts a value together from chunks. Of two with one number, the first counts.
class ToastAssembly {
 public:
  explicit ToastAssembly(std::span<std::uint8_t> out);

  void add(std::uint32_t sequence, Bytes data);
  std::size_t size() const { return out_.size(); }
  bool is_empty() const { return lacking_ == filled_.size(); }
  bool is_whole() const { return lacking_ == 0; }

 private:
  std::span<std::uint8_t> out_;
  std::vector<bool> filled_;
  std::size_t lacking_;
};

class LoggedValue;
class ToastDatabase;
class ValueIndex;
class ValueLog;
struct BucketKey;
struct ChunkExtent;
struct LogRange;

// The TOAST values that are alive, as far as they were seen. Their bytes are in a ValueLog and their places
// in a ValueIndex. Both go to disk beyond the budget. It has one caller, but what `locate` returns is for any
// thread.
class ToastStore {
 public:
  // With a path, the store is again as it was at the last `sync` for `position` or an earlier one, and the
  // `release` that a crash has cut off is made up for.
  ToastStore(std::string path, std::size_t budget, Lsn position = {});
  ~ToastStore();

  // `logged` is the LSN of the chunk's record, if it is to count for `forget_logged_since`.
  void put(LocalFile file, const ToastChunk& chunk, Lsn logged = {});
  // Leaves out the chunks that the page's hints show to be dead.
  void put(LocalFile file, DiskPage page);
  void put(ToastKey key, Bytes value);
  void set_column(ToastKey key, std::int16_t attnum);
  void forget(ToastKey key);
  void forget(LocalFile file);
  void forget_logged_since(Lsn lsn);

  // Those that may have values.
  const std::set<LocalFile>& files() const { return files_; }
  bool contains(ToastKey key, std::uint32_t sequence);
  // Whether it has any chunk of a value of this size.
  bool contains_part(ToastKey key, std::size_t size);
  // `visit` may put chunks of other files.
  void for_each_chunk(LocalFile file, const std::function<void(const ToastChunk&)>& visit);
  // Each value whose first chunk is there, with its column or 0. `visit` may change the store.
  void for_each_value(LocalFile file, const std::function<void(Oid, std::int16_t)>& visit);
  // Reads no bytes. Null unless the store has just the chunks of a value of this size.
  std::shared_ptr<const LoggedValue> locate(ToastKey key, std::size_t size);
  // Adds the chunks that it has, and returns whether the value is then whole.
  bool fill(ToastKey key, ToastAssembly& value);
  // Fills `out` with the whole value, or returns false.
  bool fetch(ToastKey key, std::span<std::uint8_t> out);

  // Makes the store durable as it is. Its earlier state stays on disk too, in case `position` is never saved.
  void sync(Lsn position);
  // Follows `sync` once the position is saved, with no change between. It wipes the forgotten values.
  void release();

 private:
  using ExtentTest = std::function<bool(const ChunkExtent&)>;

  void open(const std::string& index_path, Lsn position);
  void migrate();
  void insert(LocalFile file, const ToastChunk& chunk, Lsn logged, std::int32_t column);
  Bytes read(const ChunkExtent& extent);
  void forget_if(BucketKey key, const ExtentTest& is_dead);
  void free(const LogRange& range);
  void tidy_if_due();
  void compact();
  void write_out();

  const std::string path_;
  const std::size_t budget_;
  std::unique_ptr<ToastDatabase> database_;
  std::unique_ptr<ValueLog> log_;
  std::unique_ptr<ValueIndex> index_;
  std::set<LocalFile> files_;
  std::vector<LogRange> freed_;   // that the database has not been told of
  std::uint64_t freed_size_ = 0;  // since the log was last tidied
  std::vector<std::uint8_t> last_read_;
  std::pair<std::uint32_t, std::uint64_t> last_read_at_;  // a segment and an offset
  Lsn position_;                                          // of the last `sync`
  bool is_changed_ = false;                               // since the last commit
};

}  // namespace walsift
