// How far a run has got, and the point from which a later one goes on.
#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "rows/resume_state.h"
#include "rows/witness.h"

namespace walsift {

class Progress {
 public:
  Progress(Lsn next, Witnesses witnesses) : next_(next), witnesses_(std::move(witnesses)) {}

  // Every commit before this is done. It never falls, so a scan that starts again passes over them.
  Lsn next() const { return next_; }
  void advance_to(Lsn lsn) { next_ = std::max(next_, lsn); }
  Witnesses& witnesses() { return witnesses_; }

  // `catalog` is null while it is in doubt. It is encoded again only if its `version` or the facts are new.
  ResumePoint point(Lsn restart, const Lineage& lineage, ResumeFacts facts, const Catalog* catalog,
                    std::uint64_t version);

 private:
  Lsn next_;
  Witnesses witnesses_;
  std::shared_ptr<const std::string> state_;
  std::uint64_t state_version_ = 0;
  ResumeFacts state_facts_;
};

}  // namespace walsift
