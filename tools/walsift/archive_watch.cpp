#include "archive_watch.h"

#include <fmt/core.h>

#include <utility>

#include "base/human.h"
#include "base/log.h"

namespace walsift {

void ArchiveWatch::note(Lsn read, bool is_waiting) {
  const double now = unix_now(), silence = now - grown_at_;
  const bool has_grown = std::exchange(furthest_, read) != read;
  if (has_grown || !is_waiting) grown_at_ = now;
  if (has_grown && std::exchange(has_warned_, false))
    log_info("archive_silent", fmt::format("the archive grows again, after {}", duration_text(silence)));
  if (grown_at_ == now || max_silence_ == 0 || silence < max_silence_ || std::exchange(has_warned_, true))
    return;
  log_warning("archive_silent",
              fmt::format("the archive has had no new WAL for {}, so later commits cannot be seen. Unless "
                          "the server is idle, check pg_stat_archiver or pg_receivewal",
                          duration_text(silence)));
}

Metric ArchiveWatch::metric() const {
  return {.name = "archive_silence_seconds",
          .help = "How long the run has waited for new WAL",
          .value = grown_at_,
          .is_age = true};
}

}  // namespace walsift
