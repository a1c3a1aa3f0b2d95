#pragma once

#include <functional>
#include <map>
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
  bool is_empty() const { return lacking_ == filled_.size(); }
  bool is_whole() const { return lacking_ == 0; }

 private:
  std::span<std::uint8_t> out_;
  std::vector<bool> filled_;
  std::size_t lacking_;
};

class ToastDatabase;

// The TOAST values that are alive, as far as they were seen. Beyond the budget they go to disk.
class ToastStore {
 public:
  // With a path, what was there at the last `sync` is there again. If that was for `position` or an earlier
  // one, the `release` that a crash has cut off is made up for.
  ToastStore(std::string path, std::size_t budget, Lsn position = {});
  ~ToastStore();

  void put(LocalFile file, const ToastChunk& chunk);
  // Leaves out the chunks that the page's hints show to be dead.
  void put(LocalFile file, DiskPage page);
  void put(ToastKey key, Bytes value);
  void forget(ToastKey key);
  void forget(LocalFile file);
  // Unlike `forget`, this lasts from the next `sync` on.
  void erase(LocalFile file);

  // Those that may have values.
  const std::set<LocalFile>& files() const { return files_; }
  bool contains(ToastKey key, std::uint32_t sequence);
  // `visit` may put chunks of other files.
  void for_each_chunk(LocalFile file, const std::function<void(const ToastChunk&)>& visit);
  // Adds the chunks that it has, and returns whether the value is then whole.
  bool fill(ToastKey key, ToastAssembly& value);
  // Fills `out` with the whole value, or returns false.
  bool fetch(ToastKey key, std::span<std::uint8_t> out);

  // Makes every value durable. Those forgotten since the last `release` stay on disk until the next one, in
  // case the work that needed them has to be done again.
  void sync(Lsn position);
  void release();

 private:
  using ChunkKey = std::pair<ToastKey, std::uint32_t>;
  using Chunks = std::map<ChunkKey, std::string>;

  void erase(Chunks::iterator first, Chunks::iterator last);
  bool may_be_on_disk(ToastKey key) const { return disk_ && !forgotten_.contains(key); }
  void flush();

  std::string path_;
  std::size_t budget_;
  std::size_t memory_ = 0;
  Chunks chunks_;  // newer than those on disk
  std::unique_ptr<ToastDatabase> disk_;
  bool has_doomed_ = false;  // the disk may list some
  std::set<LocalFile> files_;
  std::set<ToastKey> forgotten_;
  std::set<LocalFile> forgotten_files_;
};

}  // namespace walsift
