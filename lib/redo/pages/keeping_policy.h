// Guesses what of each file's pages later records will need, so that redo keeps no more.
#pragma once

#include <unordered_map>

#include "redo/pages/heap_redo.h"
#include "redo/pages/routing.h"

namespace walsift {

// For the ordered thread, while no share is at work.
class KeepingPolicy {
 public:
  KeepingPolicy(const RedoOptions& options, RedoListener& listener)
      : options_(options), listener_(listener) {}

  // A forecast is replaced only here, so it must hold for one window past its expiry.
  void start_window(Lsn lsn);
  // For the records that a stretch has of a file whose pages are kept. It holds until the next window starts.
  Keeping choose(const RoutedRecords::File& file);

  // Returns whether the file may have had pages.
  bool forget(LocalFile file) { return growth_.erase(file) != 0; }
  // As in HeapRedo.
  void keep_pages(LocalFile file);
  bool has_left_out_pages() const { return has_left_out_pages_; }
  std::uint32_t block_count(LocalFile file) const;

 private:
  struct Growth {
    std::uint32_t blocks = 0;
    std::size_t inserts = 0;
    bool edited = false;
  };

  const RedoOptions& options_;
  RedoListener& listener_;
  std::unordered_map<LocalFile, Growth> growth_;
  EditForecast forecast_;
  std::size_t redone_since_forecast_ = 0;
  bool has_left_out_pages_ = false;
};

}  // namespace walsift
