#include "inspect/verify/break_finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/human.h"
#include "wal/pages.h"

namespace walsift {
namespace {

constexpr const char* kReplace =
    "Replace the file with a good copy from another archive, or from the pg_wal of a primary or standby. If "
    "there is none, take a new base backup now: no earlier one can be recovered past this point.";
constexpr const char* kArchiveFinishedFiles =
    "The file was copied before the server had finished it, or under the wrong name. Replace it with the "
    "finished segment, or else take a new base backup now. Archive only through archive_command.";
constexpr const char* kSeparateWriters =
    "Two servers archived the same timeline. Stop the wrong one, keep only the other's segments from here "
    "on, and make archive_command refuse to overwrite a file.";

struct FaultText {
  Fault fault;
  const char* code;
  const char* server_log;
  const char* remedy;
};

constexpr std::array kFaultTexts = {
    FaultText{
        Fault::kMissingSegment, "missing-segment",
        "no error: recovery ends early and opens for writes; a standby waits for the file",
        "Fetch what is missing from another archive, or from the pg_wal of a primary or standby. If it is "
        "gone, take a new base backup now, and check that archive_command fails when its copy does."},
    FaultText{Fault::kUnreadableFile, "unreadable-file",
              "whatever restore_command prints; recovery then ends early and opens for writes", nullptr},
    FaultText{Fault::kBadCompression, "bad-compression",
              "only what the decompressor prints; recovery takes it for the end of the archive, and opens",
              kReplace},
    FaultText{Fault::kBadFileChecksum, "bad-file-checksum",
              "nothing of the checksum: it replays the file as far as its records are sound", kReplace},
    FaultText{
        Fault::kForeignSystem, "foreign-system",
        "\"WAL file is from different database system\"; recovery then opens for writes",
        "Give the other cluster an archive of its own, and put this cluster's segments back. If they were "
        "overwritten for good, take a new base backup now."},
    FaultText{Fault::kConflictingCopies, "conflicting-copies",
              "nothing: it replays whichever copy it is given",
              "Verify the archive with each copy alone, and remove the one that fails."},
    FaultText{Fault::kOversizedSegment, "oversized-segment", "\"archive file ... has wrong size\"",
              "Cut the file to the size of a segment with `truncate`, and verify again."},
    FaultText{Fault::kTruncatedSegment, "truncated-segment",
              "\"archive file ... has wrong size\"; a standby only says that it is waiting for WAL",
              kReplace},
    FaultText{Fault::kBlankPage, "bad-page-header",
              "\"invalid magic number 0000\"; recovery then opens for writes", kReplace},
    FaultText{Fault::kStalePage, "recycled-segment",
              "\"unexpected pageaddr\", as at the healthy end of WAL; recovery then opens for writes",
              kArchiveFinishedFiles},
    FaultText{Fault::kBadPageHeader, "bad-page-header",
              "\"invalid magic number\", \"invalid info bits\" or the like; recovery then opens for writes",
              kReplace},
    FaultText{Fault::kBlankRecord, "bad-checksum",
              "\"invalid record length\", as at the healthy end of WAL; recovery then opens for writes",
              kReplace},
    FaultText{Fault::kZeroedTail, "truncated-segment",
              "\"invalid record length\", as at the healthy end of WAL; recovery then opens for writes",
              kReplace},
    FaultText{Fault::kStaleRecord, "recycled-segment",
              "\"record with incorrect prev-link\"; recovery then opens for writes", kArchiveFinishedFiles},
    FaultText{Fault::kBadRecordHeader, "bad-checksum",
              "\"invalid record length\" or \"invalid contrecord length\"; recovery then opens for writes",
              kReplace},
    FaultText{Fault::kBadChecksum, "bad-checksum",
              "\"incorrect resource manager data checksum\"; recovery then opens for writes", kReplace},
    FaultText{Fault::kBadLink, "divergent-timeline",
              "\"record with incorrect prev-link\" or a complaint about a contrecord; recovery then opens "
              "for writes",
              kSeparateWriters},
};

std::string describe_gap(const Archive& archive, const Lineage& lineage, Lsn first) {
  const std::uint32_t size = archive.identity().segment_size;
  Lsn end = archive.next_segment(lineage, first + size).value_or(first + size);
  if (end == first + size) {
    const auto stand_ins = archive.find_segment(lineage, first).copies;
    return stand_ins.empty() ? "the segment is missing"
                             : fmt::format("the segment is missing, and \"{}\" holds only its beginning",
                                           stand_ins.front().extent.path);
  }
  end.value -= size;
  return fmt::format("{} are missing, up to and including {}",
                     count_text((end - first) / size + 1, "segment"), archive.segment_name(lineage, end));
}

// A file that is copied while the server fills it has old pages after the one at which its WAL ends. The rest
// of that one is zeros on a primary, and old bytes on a standby.
bool may_precede_stale_pages(const WalBreak& at) {
  const Fault fault = at.error.fault;
  return (fault == Fault::kBlankRecord || fault == Fault::kStaleRecord || fault == Fault::kBadRecordHeader ||
          fault == Fault::kBadChecksum) &&
         at.resumes.value_or(kMaxLsn) >= round_up(at.error.lsn, kWalPageSize);
}

std::optional<Lsn> stale_page_after(const Archive& archive, const Lineage& lineage, Lsn lsn,
                                    ThreadPool& pool) {
  const Lsn next = round_up(lsn, kWalPageSize);
  if (next.value % archive.identity().segment_size == 0) return std::nullopt;
  std::optional<Lsn> stale;
  for_each_page(archive, {.lineage = lineage, .start = next, .end = next + 1}, pool,
                [&](const WalPage& page) {
                  if (page.fault == Fault::kStalePage) stale = page.lsn;
                  return false;
                });
  return stale;
}

}  // namespace

Impact impact_at(const ArchiveHealth& health, const Lineage& lineage, Lsn reached,
                 std::optional<Lsn> resumes) {
  return {reached, health.last_commit_before(lineage, reached), resumes,
          health.tally(lineage, reached, kMaxLsn).commits};
}

Finding describe_break(const Archive& archive, const ArchiveHealth& health, const Lineage& lineage,
                       const WalBreak& at, ThreadPool& pool) {
  Fault fault = at.error.fault;
  std::optional<Lsn> lsn = at.error.lsn;
  std::string message = at.error.cause();
  const Lsn first_byte = round_down(at.error.lsn, health.identity.segment_size);
  if (at.is_misnamed) {
    message = "the segment is whole, but only in a .partial file, for which no server asks";
  } else if (fault == Fault::kMissingSegment) {
    message = describe_gap(archive, lineage, first_byte);
  } else if (fault == Fault::kBadCompression || fault == Fault::kBadFileChecksum ||
             fault == Fault::kUnreadableFile) {
    lsn.reset();
  } else if (fault == Fault::kBadLink) {
    lsn = first_byte;
  } else if (may_precede_stale_pages(at)) {
    if (const auto stale = stale_page_after(archive, lineage, at.error.lsn, pool)) {
      fault = Fault::kStalePage;
      lsn = stale;
      message = "from this page on the file holds what an older segment left in it";
    }
  }
  const FaultText& text = *std::ranges::find(kFaultTexts, fault, &FaultText::fault);
  return {.code = text.code,
          .segment = at.error.segment,
          .lsn = lsn,
          .message = std::move(message),
          .remedy = at.is_misnamed               ? "Take .partial off the file's name."
                    : text.remedy != nullptr     ? text.remedy
                    : !at.error.remedy().empty() ? at.error.remedy()
                                                 : "Make the file readable, and verify again.",
          .server_log = text.server_log,
          .impact = impact_at(health, lineage, at.reached, at.resumes)};
}

}  // namespace walsift
