#include "sink/export/resumption.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/option_names.h"
#include "pg/time.h"
#include "rows/filter/table_entry.h"
#include "sink/export/entry_changes.h"
#include "sink/export/exclusion_changes.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

using Texts = std::vector<std::string>;

Texts sorted(Texts texts) {
  for (std::string& text : texts) text = std::string(trim(text));
  std::ranges::sort(texts);
  texts.erase(std::ranges::unique(texts).begin(), texts.end());
  return texts;
}

Texts lacking_in(const Texts& others, const Texts& texts) {
  Texts rest;
  std::ranges::set_difference(texts, others, std::back_inserter(rest));
  return rest;
}

Texts or_every_table(const Texts& entries) { return entries.empty() ? Texts{"*.*"} : entries; }

std::string option_text(std::string_view name, const Texts& values) {
  std::string text;
  for (const std::string& value : values) text += fmt::format(" {} '{}'", name, value);
  return text.empty() ? fmt::format("no {}", name) : text.substr(1);
}

std::string exclusions_text(const ExclusionList& list) {
  std::string text = option_text(worded("<exclude-table>"), list.tables) + " and " +
                     option_text(worded("<exclude-column>"), list.columns);
  for (const Oid table : list.excepted) text += fmt::format(", except table {}", raw(table));
  return text;
}

[[noreturn]] void refuse(const ExportOptions& options, std::string_view then, std::string_view now,
                         std::string_view other_way = {}) {
  throw Error(
      fmt::format("the options have changed: the export in \"{}\" was made with {}, and this run has {}",
                  options.folder, then, now),
      worded("Use the same options, or give <out> another folder.{}", other_way));
}

void check_fixed_settings(const ExportSettings& then, const ExportSettings& now,
                          const ExportOptions& options) {
  const auto compare = [&](const auto& describe) {
    if (describe(then) != describe(now)) refuse(options, describe(then), describe(now));
  };
  compare([](const ExportSettings& s) { return worded("<format> ") + s.format; });
  compare([](const ExportSettings& s) {
    return s.start ? worded("<start> ") + s.start->text() : worded("no <start>");
  });
  compare([](const ExportSettings& s) {
    return s.since ? worded("<since> ") + iso_timestamp(*s.since) : worded("no <since>");
  });
  if (now.initial_load && !then.initial_load && options.reload.empty() && then.tables == now.tables) {
    refuse(options, worded("no <initial-load>"), "it", worded(" <reload> loads tables from a base backup."));
  }
  if (then.mapping.mark_unknown && !now.mapping.mark_unknown) {
    refuse(options, worded("<on-unknown>=mark"), worded("<on-unknown>=stop"));
  }
}

void check_history(const Manifest& manifest, const ExportOptions& options, const Archive& archive) {
  if (archive.identity().system_id != manifest.source.system_id) {
    throw Error(
        fmt::format("the export in \"{}\" is of the cluster {}, and this WAL is of another cluster, {}",
                    options.folder, manifest.source.system_id, archive.identity().system_id),
        worded("Give that cluster's archive, or give <out> another folder."));
  }
  check_not_abandoned(manifest.reach(), archive.lineage(options.decode.range.timeline));
}

// The entry for the table that an --as-string is about, in any schema that it may mean.
std::string table_of_column(const std::string& name) {
  const std::string table = name.substr(0, name.rfind('.'));
  std::string quoted = "\"";
  for (const char c : table) quoted += c == '"' ? "\"\"" : c == '.' ? "\".\"" : std::string(1, c);
  return (table.find('.') == std::string::npos ? "*." : "") + quoted + "\"";
}

std::string way_to_change(const Texts& removed) {
  if (removed.empty()) return worded(" To add tables, give <base-backup> and <initial-load>.");
  std::set<std::string> words;
  for (const std::string& text : removed) words.insert(entry_word(parse_table_entry(text).pattern));
  return worded(" To change or give up tables, give <base-backup> and <reload> {}.",
                fmt::join(words, worded(" <reload> ")));
}

}  // namespace

void check_not_abandoned(Reach reach, const Lineage& lineage) {
  if (lineage.timeline_at(Lsn{reach.next.value - 1}) == reach.timeline) return;
  throw Error(fmt::format("timeline {} abandons what was exported from timeline {}, up to {}", lineage.tip(),
                          reach.timeline, reach.next.text()),
              worded("If the failover was meant, <timeline> {} takes those commits back; <timeline> {} stays "
                     "on the old history.",
                     lineage.tip(), reach.timeline));
}

ExportSettings settings_of(const ExportOptions& options) {
  return {.format = options.format,
          .tables = sorted(options.filter.entries()),
          .mapping = {sorted(options.mapping.as_string), options.mapping.mark_unknown},
          .initial_load = options.decode.initial_load,
          .start = options.decode.range.start,
          .since = options.decode.range.since,
          .exclusions = options.filter.exclusions()};
}

std::optional<ExportSettings> settings_to_save(const ExportSink::Context& context) {
  const bool marked = context.folder.manifest().settings.mapping.mark_unknown;
  if (!context.folder.is_new() && marked == context.options.mapping.mark_unknown) return std::nullopt;
  return settings_of(context.options);
}

DecodeStart find_position(Archive& archive, const ExportSink::Context& context) {
  DecodeOptions options = context.options.decode;
  options.selection = export_selection(context.options.filter, context.folder.manifest());
  options.resume = context.folder.resume_point();
  options.warn = nullptr;
  return find_start(archive, options, context.pool);
}

void check_can_finish_load(const Archive& archive, const ExportSink::Context& context) {
  const ExportOptions& options = context.options;
  const ExportSettings &then = context.folder.manifest().settings, now = settings_of(options);
  check_history(context.folder.manifest(), options, archive);
  check_fixed_settings(then, now, options);
  const Lsn loaded_at = context.folder.manifest().position.next;
  const Lineage lineage = archive.lineage(options.decode.range.timeline);
  if (archive.begin(lineage) > loaded_at && archive.find_segment(lineage, loaded_at).copies.empty()) {
    throw Error(fmt::format("the initial load in \"{}\" has the rows as of {}, and the archive no longer "
                            "reaches back to there",
                            options.folder, loaded_at.text()),
                worded("Add the backup that it began with and the WAL since, or give <out> another folder."));
  }
  const auto compare = [&](const auto& describe) {
    if (describe(then) == describe(now)) return;
    refuse(options, describe(then), describe(now),
           " Its initial load must be finished before they can change.");
  };
  compare([](const ExportSettings& s) {
    return s.initial_load ? worded("<initial-load>") : worded("no <initial-load>");
  });
  compare([](const ExportSettings& s) { return option_text(worded("<table>"), s.tables); });
  compare([](const ExportSettings& s) { return option_text(worded("<as-string>"), s.mapping.as_string); });
  compare([](const ExportSettings& s) { return exclusions_text(s.exclusions); });
  compare([](const ExportSettings& s) {
    return s.mapping.mark_unknown ? worded("<on-unknown>=mark") : worded("<on-unknown>=stop");
  });
}

Resumption plan_resumption(Archive& archive, const ExportSink::Context& context) {
  const Manifest& manifest = context.folder.manifest();
  const ExportOptions& options = context.options;
  ExportSettings then = manifest.settings;
  const ExportSettings now = settings_of(options);
  check_history(manifest, options, archive);
  check_fixed_settings(then, now, options);

  Resumption resumption;
  if (then.tables != now.tables || then.exclusions != now.exclusions || !options.reload.empty())
    resumption.position = find_position(archive, context);
  if (then.exclusions != now.exclusions)
    resumption.reexcluded = find_reexcluded(archive, context, resumption.position);
  if (resumption.reexcluded.empty()) {
    then.exclusions = now.exclusions;
  } else if (!options.decode.source.backups.given() && archive.repositories().empty()) {
    refuse(options, exclusions_text(then.exclusions), exclusions_text(now.exclusions),
           worded(" With <base-backup>, the tables that this changes are loaded again."));
  }
  Respelling respelling = find_respelling(manifest, now.tables, resumption.position);
  then.tables = std::move(respelling.entries);
  resumption.load = lacking_in(or_every_table(then.tables), or_every_table(now.tables));
  const Texts removed = lacking_in(or_every_table(now.tables), or_every_table(then.tables));
  if (options.reload.empty() && (!removed.empty() || (!resumption.load.empty() && !now.initial_load))) {
    refuse(options, option_text(worded("<table>"), then.tables), option_text(worded("<table>"), now.tables),
           way_to_change(removed));
  }
  Texts columns;
  std::ranges::set_symmetric_difference(then.mapping.as_string, now.mapping.as_string,
                                        std::back_inserter(columns));
  if (options.reload.empty() && !columns.empty()) {
    refuse(options, option_text(worded("<as-string>"), then.mapping.as_string),
           option_text(worded("<as-string>"), now.mapping.as_string),
           worded(" With a base backup, <reload> changes a table."));
  }
  std::ranges::copy(removed, std::back_inserter(resumption.load));
  std::ranges::transform(columns, std::back_inserter(resumption.load), table_of_column);
  resumption.settings_change = !resumption.load.empty() || !resumption.reexcluded.empty() ||
                               then.mapping.mark_unknown != now.mapping.mark_unknown;
  if (then.tables != manifest.settings.tables || then.exclusions != manifest.settings.exclusions) {
    context.folder.commit({.settings = std::move(then), .bindings = std::move(respelling.bindings)}, nullptr);
    resumption.position = find_position(archive, context);
  }
  return resumption;
}

}  // namespace walsift
