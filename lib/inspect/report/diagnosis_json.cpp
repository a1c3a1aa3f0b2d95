#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/json_text.h"
#include "inspect/report/diagnosis.h"
#include "pg/time.h"

namespace walsift {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json or_null(std::optional<Lsn> lsn) { return lsn ? Json(lsn->text()) : Json(); }
Json or_null(Timeline timeline) { return timeline == 0 ? Json() : Json(timeline); }
Json time_of(const std::optional<CommitMark>& commit) {
  return commit ? Json(iso_timestamp(commit->time)) : Json();
}

// The system identifier is a string, since not all readers of JSON keep 64 bits.
Json system_id_json(const ClusterIdentity& identity) {
  return identity.system_id == 0 ? Json() : Json(std::to_string(identity.system_id));
}

Json cluster_json(const ClusterIdentity& identity) {
  return {{"system_id", system_id_json(identity)},
          {"major", identity.major->number},
          {"segment_size", identity.segment_size}};
}

void add_extent(Json& json, const std::optional<std::pair<Lsn, Lsn>>& extent) {
  json["start_lsn"] = extent ? Json(extent->first.text()) : Json();
  json["end_lsn"] = extent ? Json(extent->second.text()) : Json();
}

Json finding_json(const Finding& finding) {
  const auto& impact = finding.impact;
  return {{"severity", finding.severity == Severity::kError ? "error" : "warning"},
          {"code", finding.code},
          {"segment", or_null(finding.segment)},
          {"lsn", or_null(finding.lsn)},
          {"message", finding.message},
          {"remedy", finding.remedy},
          {"server_log", or_null(finding.server_log)},
          {"reaches_lsn", impact ? Json(impact->reaches.text()) : Json()},
          {"last_commit_time", impact ? time_of(impact->last_commit) : Json()},
          {"readable_again_lsn", impact ? or_null(impact->readable_again) : Json()},
          {"stranded_commits", impact ? Json(impact->stranded_commits) : Json()}};
}

Json backup_json(const BackupStatus& backup) {
  const bool usable = backup.obstacle.empty();
  return {{"label", or_null(backup.label)},
          {"timeline", backup.timeline},
          {"start_lsn", backup.start.text()},
          {"tool", or_null(backup.entry ? backup.entry->tool : "")},
          {"files_read", backup.was_read},
          {"restorable", usable},
          {"obstacle", or_null(backup.obstacle)},
          {"reaches_timeline", or_null(backup.reaches_timeline)},
          {"reaches_lsn", usable ? Json(backup.reaches.text()) : Json()},
          {"reaches_end", usable && backup.reaches_the_end},
          {"last_commit_time", time_of(backup.last_commit)}};
}

Json summary_json(const ClusterReport& report) {
  const ArchiveHealth& health = report.health;
  Json json = cluster_json(health.identity);
  json["successor"] = report.cluster.successor ? system_id_json(*report.cluster.successor) : Json();
  json["timeline"] = health.intended().tip();
  add_extent(json, health.extent(health.intended()));
  json["last_commit_time"] = time_of(health.last_commit_before(health.intended(), kMaxLsn));
  json["segments"] = health.segments;
  json["records"] = health.total().records;
  json["commits"] = health.total().commits;
  return json;
}

Json timeline_json(const TimelineInfo& info) {
  Json json = {{"timeline", info.timeline},
               {"parent", or_null(info.parent)},
               {"fork_lsn", info.parent == 0 ? Json() : Json(info.fork.text())},
               {"fork_time", info.fork_time ? Json(iso_timestamp(*info.fork_time)) : Json()},
               {"reason", or_null(info.reason)},
               {"history_missing", info.history_missing},
               {"followed", info.intended}};
  add_extent(json, info.wal);
  json["commits"] = info.tally.commits;
  json["last_commit_time"] = time_of(info.tally.last_commit());
  json["abandoned_lsn"] = or_null(info.abandoned_from);
  json["abandoned_commits"] = info.abandoned.commits;
  return json;
}

Json slot_json(const SlotStatus& status) {
  const ReplicationSlot& slot = status.slot;
  return {{"name", slot.name},
          {"type", slot.logical ? "logical" : "physical"},
          {"lost", slot.lost},
          {"restart_lsn", or_null(slot.restart)},
          {"confirmed_lsn", or_null(slot.confirmed)},
          {"held_bytes", status.held_bytes},
          {"archived", status.archived}};
}

Json server_json(const DataDirectory& server) {
  return {{"recovering", server.recovers}, {"timeline", server.timeline}, {"end_lsn", server.wal_end.text()}};
}

template <class Items, class Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

std::string text_of(const Json& json) {
  return with_c1_escaped(json.dump(-1, ' ', false, Json::error_handler_t::replace)) + '\n';
}

}  // namespace

std::string verify_json(const Verification& verification) {
  Json json = {{"findings", Json::array()}, {"backups", Json::array()}};
  const auto append = [&](const char* list, Json item, const ClusterReport& report) {
    item["system_id"] = system_id_json(report.health.identity);
    json[list].push_back(std::move(item));
  };
  for (const Severity severity : {Severity::kError, Severity::kWarning}) {
    for (const ClusterReport& report : verification.clusters) {
      for (const Finding& finding : report.findings) {
        if (finding.severity == severity) append("findings", finding_json(finding), report);
      }
    }
  }
  for (const ClusterReport& report : verification.clusters) {
    for (const BackupStatus& backup : report.backups) append("backups", backup_json(backup), report);
  }
  const Json clusters = array_of(verification.clusters, summary_json);
  json.update(clusters.back());
  json.erase("successor");
  for (const char* count : {"segments", "records", "commits"}) {
    std::uint64_t sum = 0;
    for (const Json& cluster : clusters) sum += cluster.at(count).get<std::uint64_t>();
    json[count] = sum;
  }
  std::uint64_t cached = 0;
  for (const ClusterReport& report : verification.clusters) cached += report.health.cached_segments;
  json["cached_segments"] = cached;
  json["clusters"] = clusters;
  return text_of(json);
}

std::string explain_json(const Explanation& explanation) {
  const Verdict& verdict = explanation.verdict;
  const bool harmless = verdict.outcome == Verdict::Outcome::kHarmless;
  std::string text =
      text_of({{"verdict", verdict.code},
               {"harmless", verdict.outcome == Verdict::Outcome::kUndecided ? Json() : Json(harmless)},
               {"lsn", or_null(verdict.lsn)},
               {"log", verdict.messages},
               {"message", verdict.message},
               {"remedy", or_null(verdict.remedy)},
               {"command", or_null(fmt::format("{}", fmt::join(verdict.commands, "\n")))},
               {"also", verdict.also},
               {"finding", verdict.fault ? finding_json(*verdict.fault) : Json()},
               {"server", explanation.server ? server_json(*explanation.server) : Json()},
               {"slots", array_of(explanation.slots, slot_json)},
               {"rows", Json::array()}});
  // The rows go in as they were printed, since parsing them would respell their numbers.
  std::string rows(trim(explanation.rows));
  std::ranges::replace(rows, '\n', ',');
  return text.insert(text.rfind(']'), rows);
}

std::string timelines_json(const TimelineTree& tree) {
  Json json = {{"timelines", array_of(tree.timelines, timeline_json)},
               {"latest", tree.latest},
               {"damaged", tree.damaged}};
  json.update(cluster_json(tree.identity));
  return text_of(json);
}

}  // namespace walsift
