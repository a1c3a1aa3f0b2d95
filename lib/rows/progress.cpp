#include "rows/progress.h"

#include "rows/temporary_rows.h"

namespace walsift {

ResumePoint Progress::point(Lsn restart, const Lineage& lineage, ResumeFacts facts, const Catalog* catalog,
                            std::uint64_t version) {
  // The epoch needs no more than a rough xid, and the state should seldom change.
  facts.near_xid = FullXid{raw(facts.near_xid) >> 28 << 28};
  if (!state_ || version != state_version_ || facts != state_facts_) {
    std::optional<Catalog> lasting = catalog != nullptr ? without_temporary_rows(*catalog) : std::nullopt;
    if (catalog != nullptr) withhold_defaults(*catalog, facts.exclusions, lasting);
    state_ = std::make_shared<const std::string>(encode_resume_state(facts, lasting ? &*lasting : catalog));
    state_version_ = version;
    state_facts_ = std::move(facts);
  }
  return {.next = next_,
          .restart = restart,
          .timeline = lineage.timeline_at(Lsn{next_.value - 1}),
          .state = state_,
          .witness = witnesses_.at(restart)};
}

}  // namespace walsift
