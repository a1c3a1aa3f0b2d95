#include "rows/resume_state.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_depth.h"
#include "catalog/source/snapshot.h"

// Lines of numbers, then the catalog as a snapshot, if there is one. Version 1 has only the first line.
//   walsift-resume VERSION HORIZON NEAR_XID VALUES_SINCE EMPTY_TABLE...
//   added TABLE HORIZON TABLE HORIZON...
//   excluded [[TABLE, PATTERN, WHOLE_TABLE, [ATTNUM...]]...]      only if anything is

namespace walsift {
namespace {

constexpr std::string_view kMagic = "walsift-resume";
constexpr std::uint64_t kVersion = 2;
constexpr std::string_view kAdded = "\nadded";
constexpr std::string_view kExcluded = "\nexcluded ";
constexpr const char* kOrigin = "the export's saved state";

[[noreturn]] void throw_unreadable() {
  throw Error(fmt::format("{} is damaged, or from a later walsift", kOrigin),
              "Use the walsift that wrote it, restore the folder from a copy, or export into a new folder.");
}

std::uint64_t read_number(std::string_view& text) {
  std::uint64_t number = 0;
  if (!consume(text, " ")) throw_unreadable();
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) throw_unreadable();
  text = {end, text.end()};
  return number;
}

std::string encode_exclusions(const ExclusionsByTable& exclusions) {
  nlohmann::json holds;
  for (const auto& [table, of_table] : exclusions) {
    for (const Exclusion& each : of_table)
      holds.push_back({raw(table), each.pattern, each.whole_table, each.columns});
  }
  return holds.dump();
}

ExclusionsByTable read_exclusions(std::string_view& text) try {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(line.size());
  ExclusionsByTable exclusions;
  for (const nlohmann::json& each : nlohmann::json::parse(shallow_json(line)))
    exclusions[each.at(0).get<Oid>()].push_back({each.at(1), each.at(2), each.at(3)});
  return exclusions;
} catch (const nlohmann::json::exception&) {
  throw_unreadable();
}

void for_each_excluded_default(const Catalog& catalog, const ExclusionsByTable& exclusions, auto&& visit) {
  for (const auto& [table, of_table] : exclusions) {
    for (const auto& [key, column] : catalog.parts<AttributeRow>(table)) {
      if (column.missing.form == MissingValue::Form::kNone) continue;
      for (const Exclusion& each : of_table) {
        if (each.columns.contains(column.number)) visit(column, each);
      }
    }
  }
}

}  // namespace

void withhold_defaults(const Catalog& catalog, const ExclusionsByTable& exclusions,
                       std::optional<Catalog>& changed) {
  for_each_excluded_default(catalog, exclusions, [&](AttributeRow column, const Exclusion&) {
    if (!changed) changed = catalog;
    column.missing = {MissingValue::Form::kStoredElement,
                      std::string(static_cast<std::size_t>(std::max<int>(column.length, 0)), '\0')};
    changed->put(std::move(column));
  });
}

bool lacks_defaults(const ResumeState& state, const Selection& selection) {
  bool lacks = false;
  for_each_excluded_default(state.catalog.value(), state.facts.exclusions,
                            [&](const AttributeRow&, const Exclusion& held) {
                              lacks = lacks || !selection.excluder || !selection.excluder->has(held);
                            });
  return lacks;
}

std::string encode_resume_state(const ResumeFacts& facts, const Catalog* catalog) {
  std::string text = fmt::format("{} {} {} {} {}", kMagic, kVersion, raw(facts.coverage.horizon),
                                 raw(facts.near_xid), facts.coverage.values_since.value);
  for (const Oid table : facts.empty_tables) text += fmt::format(" {}", raw(table));
  text += kAdded;
  for (const auto& [table, horizon] : facts.coverage.added)
    text += fmt::format(" {} {}", raw(table), raw(horizon));
  if (!facts.exclusions.empty()) text += std::string(kExcluded) + encode_exclusions(facts.exclusions);
  text += '\n';
  return catalog == nullptr ? text : text + snapshot_to_json(*catalog, {});
}

ResumeState decode_resume_state(std::string_view text, const std::map<Oid, Lsn>& loaded_at) {
  const std::uint64_t version = consume(text, kMagic) ? read_number(text) : 0;
  if (version == 0 || version > kVersion) throw_unreadable();
  ResumeState state;
  state.facts.coverage.horizon = FullXid{read_number(text)};
  state.facts.near_xid = FullXid{read_number(text)};
  state.facts.coverage.values_since = Lsn{read_number(text)};
  while (text.starts_with(' ')) state.facts.empty_tables.insert(static_cast<Oid>(read_number(text)));
  std::map<Oid, FullXid>& added = state.facts.coverage.added;
  if (version == 1) {
    for (const auto& [table, lsn] : loaded_at) added[table] = kMaxFullXid;
  } else if (!consume(text, kAdded)) {
    throw_unreadable();
  }
  while (text.starts_with(' ')) {
    const auto table = static_cast<Oid>(read_number(text));
    added[table] = FullXid{read_number(text)};
  }
  if (consume(text, kExcluded)) state.facts.exclusions = read_exclusions(text);
  std::erase_if(added, [&](const auto& entry) { return !loaded_at.contains(entry.first); });
  if (!trim(text).empty()) state.catalog = snapshot_from_json(text, kOrigin).catalog;
  return state;
}

ResumePoint with_added_tables(ResumePoint point, const std::map<Oid, Lsn>& loaded_at,
                              const std::set<Oid>& tables) {
  ResumeState state = decode_resume_state(*point.state, loaded_at);
  for (const Oid table : tables) state.facts.coverage.added[table] = kMaxFullXid;
  point.state = std::make_shared<const std::string>(
      encode_resume_state(state.facts, state.catalog ? &*state.catalog : nullptr));
  return point;
}

}  // namespace walsift
