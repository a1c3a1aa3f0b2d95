#include <fmt/core.h>

#include "inspect/explain/outlook.h"
#include "inspect/explain/verdict.h"

namespace walsift {
namespace {

// Whether the server has finished segments that the archive lacks.
bool has_stalled(const Evidence& known, const Outlook& outlook) {
  if (!known.server) return is_archiver_failing(known);
  return outlook.end < round_down(known.server->wal_end, known.archive.identity().segment_size);
}

struct LossText {
  const char *cause, *prevention;
};

LossText loss_text(ReplicationSlot::Loss loss) {
  switch (loss) {
    case ReplicationSlot::Loss::kHorizon:
      return {
          " because the primary removed catalog rows that it needed (the xid horizon)",
          "First set hot_standby_feedback = on and primary_slot_name on this standby, or it happens again. "};
    case ReplicationSlot::Loss::kWalLevel:
      return {" because the primary's wal_level fell below logical",
              "First set wal_level = logical on the primary or, from 19 on, keep a logical slot there. "};
    case ReplicationSlot::Loss::kIdle:
      return {" because it was unused for longer than idle_replication_slot_timeout", ""};
    default: return {"", ""};
  }
}

Verdict judge_missed_wal(const Evidence& known, const ReplicationSlot& slot) {
  const auto from = slot.needs_from();
  Verdict verdict{.code = "slot-lost",
                  .message = fmt::format("the server has given up the replication slot \"{}\"{}", slot.name,
                                         loss_text(slot.loss).cause),
                  .lsn = from,
                  .timeline = known.intended()};
  if (!from) {
    verdict.remedy =
        "Drop it, and make it again. To learn whether the archive has what its consumer missed, give the "
        "log of the day when it was invalidated, or the data directory of this server or of a standby that "
        "used it.";
    return verdict;
  }
  if (known.server && known.server->system_id != known.archive.identity().system_id) {
    verdict.message += ", and this archive is another cluster's";
    verdict.remedy =
        "Drop it, and make it again. To learn whether what its consumer missed is archived, give the "
        "server's own archive.";
    return verdict;
  }
  const Outlook outlook = look_ahead(known.archive, known.intended(), *from, known.pool);
  verdict.fault = outlook.fault;
  if (!outlook.fault && outlook.begin <= *from && has_stalled(known, outlook)) {
    verdict.message +=
        fmt::format(", and the archive stops at {}, short of the server's WAL", outlook.end.text());
    verdict.remedy =
        "Get archiving going again, or add the data directory as a further operand, and ask again: a server "
        "keeps WAL in pg_wal until it is archived.";
    return verdict;
  }
  if (!outlook.serves(*from) || outlook.fault) {
    verdict.message += fmt::format(", and the archive does not have all the WAL from {} on", from->text());
    verdict.remedy = "Drop the slot. Rebuild a standby that used it, and copy a subscriber's tables afresh.";
    return verdict;
  }
  verdict.message +=
      fmt::format(", but the archive has its WAL from {} to {}", from->text(), outlook.end.text());
  verdict.remedy = "Drop the slot, and make it again.";
  if (!known.server)
    verdict.remedy += " Check with --data-dir that the archive is this server's, and keeps up with it.";
  if (!slot.confirmed) verdict.remedy += " A standby catches up once its restore_command reads this archive.";
  if (slot.confirmed || !known.server) {
    verdict.remedy += fmt::format(
        " What a logical consumer missed is in `walsift rows ARCHIVE --catalog FILE --start {}`. Move the "
        "start to where the "
        "consumer says that it stopped, and give the new slot's position as --end.",
        slot.confirmed.value_or(*from).text());
  }
  return verdict;
}

}  // namespace

Verdict judge_lost_slot(const Evidence& known, const ReplicationSlot& slot) {
  Verdict verdict = judge_missed_wal(known, slot);
  verdict.remedy.insert(0, loss_text(slot.loss).prevention);
  return verdict;
}

}  // namespace walsift
