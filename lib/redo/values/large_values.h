// A run's large values, on the shelves that say how long each is kept.
#pragma once

#include <array>

#include "base/buffer.h"
#include "redo/values/toast_store.h"

namespace walsift {

// Encrypts values with a key that lies elsewhere.
class Sealer {
 public:
  static constexpr std::size_t kOverhead = 28;

  virtual ~Sealer() = default;
  virtual Buffer seal(Bytes value) = 0;
  // False if the key is lost. `value` is kOverhead bytes shorter than `sealed`.
  virtual bool open(Bytes sealed, std::span<std::uint8_t> value) = 0;
};

// Where a large value lies.
enum class Shelf : std::uint8_t {
  kPassing,  // in memory or $TMPDIR, until the run ends
  kLasting,  // in the export's folder
  kSealed,   // there too, but encrypted
};

struct LastingValues {
  std::string folder;  // ends with a slash; empty if no value outlasts the run
  Sealer* sealer = nullptr;
  Lsn position;  // the export's
  // For a run that loads some tables while the others stand elsewhere in the WAL: a file that it writes to
  // loses its earlier values, and every other file is left alone.
  bool replaces_files = false;
};

// The TOAST values that a run has seen. The WAL gives a value's chunks before it tells whose they are, and
// page images bring back dead ones, so a value outlasts the run only if a caller asks for that.
class LargeValues {
 public:
  LargeValues(LastingValues lasting, std::size_t budget);

  bool lasts() const { return !options_.folder.empty(); }
  bool has_lasting(LocalFile file) const { return lasting_.files().contains(file); }

  // `logged` is the LSN of the chunk's record.
  void put(LocalFile file, const ToastChunk& chunk, Shelf shelf, Lsn logged = {});
  // For a chunk from an older source, which must not replace a newer one.
  void put_if_absent(LocalFile file, const ToastChunk& chunk, Shelf shelf);
  // A page that was logged for another reason than its content.
  void put_image(LocalFile file, DiskPage page);
  // A page of a file that is being copied, as by SET TABLESPACE. Returns whether the copy has values that
  // wait for `pass_on`.
  bool put_copy(LocalFile file, DiskPage page, Shelf shelf);
  // The copy takes over the original's lasting values, as far as it has the same.
  void pass_on(LocalFile original, LocalFile copy);

  struct Located {
    Shelf shelf;
    std::shared_ptr<const LoggedValue> value;
  };
  // Reads no bytes. It finds a value that lies whole and plain on one shelf, and `fetch` finds all others
  // too.
  std::optional<Located> locate(ToastKey key, std::size_t size);
  // Fills `out` with the whole value, and says where it was.
  std::optional<Shelf> fetch(ToastKey key, std::span<std::uint8_t> out);
  // Takes a whole value off the other shelves.
  void move(ToastKey key, Bytes value, Shelf to);
  void note_column(ToastKey key, std::int16_t attnum, Shelf shelf);
  void keep_all(LocalFile file);
  void claim(LocalFile file);  // as if it had been written to

  void forget(ToastKey key);
  void forget(LocalFile file);
  void forget_columns(LocalFile file, std::span<const std::int16_t> attnums);
  // For a scan that will read all WAL from `lsn` on again: a promotion may have cut off what was there.
  void forget_logged_since(Lsn lsn);
  void forget_passing(ToastKey key) { passing_.forget(key); }
  void forget_files(Shelf shelf, const std::function<bool(LocalFile)>& is_unwanted);
  // Lets the images go that were logged before `restart`, some time after it has passed them.
  void age_images(Lsn restart, Lsn position);

  // As in ToastStore.
  void sync(Lsn position);
  void release();

 private:
  ToastStore& store(Shelf shelf);
  bool may_touch(LocalFile file) const { return !options_.replaces_files || claimed_.contains(file); }

  LastingValues options_;
  std::size_t image_budget_;
  ToastStore passing_, lasting_, sealed_;
  std::array<std::unique_ptr<ToastStore>, 2> images_;  // the newer first
  Lsn older_images_end_;
  std::set<LocalFile> claimed_;
};

}  // namespace walsift
