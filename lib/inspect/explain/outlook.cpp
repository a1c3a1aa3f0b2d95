#include "inspect/explain/outlook.h"

#include <algorithm>

namespace walsift {
namespace {

// The pass begins one segment early, to check the link to it. What is wrong in that one no longer matters.
bool lies_ahead(const Finding& finding, Lsn position, Lsn segment_end, std::uint32_t segment_size) {
  if (!finding.impact || finding.severity != Severity::kError) return false;
  if (finding.code == "wal-level-minimal") return finding.impact->reaches >= position;
  const auto name = SegmentName::parse(finding.segment);
  const bool is_earlier = name && name->begin(segment_size) + segment_size <= position;
  const Lsn again = finding.impact->readable_again.value_or(kMaxLsn);
  return is_earlier ? again >= segment_end : again >= position;
}

}  // namespace

Outlook look_ahead(const Archive& archive, Timeline timeline, Lsn position, ThreadPool& pool) {
  const std::uint32_t size = archive.identity().segment_size;
  const Lsn segment_end = round_up(position + 1, size);
  const VerifyReport report = verify_archive(archive, {.timeline = timeline, .start = position}, pool);
  const ArchiveHealth& health = report.health;
  Outlook outlook{.lineage = health.intended(),
                  .begin = archive.next_segment(health.intended(), Lsn{}).value_or(kMaxLsn),
                  .end = health.branches.front().end,
                  .ahead = health.tally(health.intended(), position, kMaxLsn),
                  .last_commit = health.last_commit_before(health.intended(), kMaxLsn)};
  for (const Finding& finding : report.findings) {
    if (!lies_ahead(finding, position, segment_end, size)) continue;
    if (outlook.fault && outlook.fault->impact && finding.impact &&
        outlook.fault->impact->reaches <= finding.impact->reaches)
      continue;
    outlook.fault = finding;
  }
  if (outlook.fault && outlook.fault->impact) outlook.blocked = outlook.fault->impact->reaches <= segment_end;
  return outlook;
}

}  // namespace walsift
