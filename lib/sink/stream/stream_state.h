// The file in which a stream of printed changes keeps its position from run to run.
#pragma once

#include <chrono>

#include "sink/export/manifest.h"
#include "sink/text/print_sink.h"

namespace walsift {

// It holds only positions up to which the output has left walsift, so a later run gives each change at least
// once. The file is replaced whole, and is all that a later run needs: a copy of it is a bookmark.
class StreamState {
 public:
  // Takes the file for this process, and reads it if it is there. `out` is where the changes are printed.
  StreamState(std::string path, File& out);

  // The cluster and the oldest WAL that going on needs, unless the stream is new.
  std::optional<std::uint64_t> system_id() const;
  std::optional<Lsn> restart() const;
  bool began_with_load() const;

  // Has the decoder go on from the saved position. Throws if the options or the WAL's history have changed.
  void prepare(const Archive& archive, const PrintOptions& print, DecodeOptions& decode,
               bool since_is_relative);
  void begin(const DecodeStart& start);
  bool save_due() const { return Clock::now() >= next_save_; }
  // All changes before the point must have been written to the output.
  void save(const ResumePoint& point);
  // For the summary. Empty if nothing is saved.
  std::string oldest_segment(const Archive& archive, const DecodeOptions& decode) const;

 private:
  using Clock = std::chrono::steady_clock;

  void read();
  void write() const;
  void check_history(const Archive& archive, const DecodeOptions& decode) const;
  void check_options(const std::vector<std::string>& now) const;

  const std::string path_;
  File& out_;
  std::optional<File> lock_;
  TableFilter filter_;
  const std::atomic<bool>* stop_ = nullptr;
  std::string database_option_;

  SourceIdentity source_;
  std::vector<std::string> options_;  // those that must stay the same, each as a user would type it
  std::optional<ResumePoint> point_;
  BindingsByTable bindings_;
  Clock::time_point next_save_;
};

}  // namespace walsift
