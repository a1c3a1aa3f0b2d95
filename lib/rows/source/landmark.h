// Notices an archive that ends too early.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/source/snapshot.h"
#include "wal/wal_source.h"

namespace walsift {

// A place that the server is known to have reached, by evidence from outside the WAL. Every segment before
// the one that holds it was finished, so an archive that lacks one of them ends too early.
struct Landmark {
  std::string witness;  // "the snapshot"
  Timeline timeline = 0;
  Lsn lsn;
  bool is_live = false;  // taken just now, when the archiver may still be busy with the segment before

  static Landmark of(const CatalogMoment& moment, bool is_live) {
    return {"the snapshot", moment.timeline, moment.latest, is_live};
  }
};
using Landmarks = std::vector<Landmark>;

// Where a backup starts, if its label can be had without reading all of it.
std::optional<Landmark> peek_backup_start(const std::string& path);

// Why the end of the WAL is not the end of what the server wrote, if a landmark or a fork shows that. With
// `timeline`, the user has chosen to leave later timelines alone.
std::optional<Error> find_early_end(Landmarks landmarks, std::optional<Timeline> timeline,
                                    const WalSource& wal);

// For WAL that ends before a landmark, in a file that is named as a finished one. Nothing
// tells a copy from pg_wal from a file that has lost its tail. The WAL is known to reach `read_to`.
std::optional<std::string> unfinished_segment_warning(const Landmarks& landmarks, const WalSource& wal,
                                                      Lsn read_to = {});

}  // namespace walsift
