#include "rows/filter/entry_selector.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <tuple>
#include <utility>

#include "base/ascii.h"
#include "base/human.h"
#include "base/option_names.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

constexpr int kPatternRank = INT_MAX - 1;
constexpr int kNoRank = INT_MAX;

bool is_same_hold(const Binding& a, const Binding& b) {
  return std::tie(a.entry, a.published, a.level, a.generation, a.lent) ==
         std::tie(b.entry, b.published, b.level, b.generation, b.lent);
}

auto find_hold(auto& bindings, const Binding& wanted) {
  return std::ranges::find_if(bindings, [&](const Binding& each) { return is_same_hold(each, wanted); });
}

}  // namespace

// The table's own name counts most, as a forgotten schema is the usual mistake.
void EntrySelector::Entry::note_miss(std::string_view schema, std::string_view name) {
  constexpr std::size_t kKept = 100;
  const std::string typed = parsed.pattern.name.text();
  const std::string qualified = fmt::format("{}.{}", quoted_name(schema), quoted_name(name));
  if (to_lower(name) == to_lower(typed)) {
    namesake = qualified;
  } else if (similar.size() < kKept && (typed == "*" || nearest_name(typed, std::array{std::string(name)}))) {
    similar.push_back(typed == "*" ? fmt::format("{}.*", quoted_name(schema)) : qualified);
  }
}

std::string EntrySelector::Entry::suggestion() const {
  const std::optional<std::string> nearest =
      namesake ? namesake : nearest_name(parsed.pattern.text(), similar);
  return nearest ? fmt::format("Did you mean {}?", *nearest) : "";
}

EntrySelector::EntrySelector(std::span<const std::string> typed, std::span<const Publication> publications) {
  for (const std::string& text : typed) add(text, false, worded("<table>"));
  for (const Publication& publication : publications) add(publication);
}

void EntrySelector::add(const Publication& publication) {
  const std::string origin = worded("<publication> {}, table", publication.name);
  for (const std::string& text : publication.entries)
    add(text, true, origin).publications.insert(via_root_.size());
  via_root_.push_back(publication.via_root);
  excepted_.emplace_back(publication.excepted.begin(), publication.excepted.end());
}

EntrySelector::Entry& EntrySelector::add(std::string_view text, bool published, std::string_view origin) {
  const std::string trimmed(trim(text));
  const auto [place, is_new] = by_text_.try_emplace({published, trimmed}, entries_.size());
  if (!is_new) return entries_[place->second];
  Entry& entry = entries_.emplace_back(Entry{trimmed, published, parse_table_entry(text, origin)});
  const TablePattern& pattern = entry.parsed.pattern;
  if (pattern.has_wildcard()) {
    patterns_.push_back(place->second);
  } else {
    literals_.emplace(std::pair(pattern.schema.text(), pattern.name.text()), place->second);
  }
  return entry;
}

// A publication may list thousands of tables.
std::vector<const EntrySelector::Entry*> EntrySelector::matching(std::string_view schema,
                                                                 std::string_view name) const {
  std::vector<const Entry*> found;
  for (auto [each, end] = literals_.equal_range({std::string(schema), std::string(name)}); each != end;
       ++each)
    found.push_back(&entries_[each->second]);
  for (const std::size_t index : patterns_) {
    if (entries_[index].parsed.pattern.matches(schema, name)) found.push_back(&entries_[index]);
  }
  return found;
}

const EntrySelector::Entry& EntrySelector::entry_of(const Binding& binding) const {
  return entries_[by_text_.at({binding.published, binding.entry})];
}

// Lower is more specific: the table or what it is a partition of, then the nearest ancestor, then patterns.
int EntrySelector::rank(const Binding& binding) const {
  return entry_of(binding).parsed.pattern.has_wildcard() ? kPatternRank : binding.generation;
}

// PostgreSQL lists the children that a publication has one by one.
bool EntrySelector::passes_to_children(const Binding& binding) const {
  return !binding.lent && !binding.published && !entry_of(binding).parsed.only;
}

// Binding

// What the table's name and its parents would give it now.
Bindings EntrySelector::offers(const Table& table) const {
  Bindings offered;
  for (const Entry* entry : matching(table.schema, table.name)) {
    if (entry->published && !is_publishable(table)) continue;
    offered.push_back(
        {.entry = entry->text, .published = entry->published, .columns = column_names(entry->parsed)});
  }
  if (table.parent) {
    for (const Binding& binding : table.parent->bindings) {
      if (!binding.lent) ++offered.emplace_back(carried_over(binding, *table.parent, table)).level;
    }
  }
  for (const auto& parent : table.inherits) {
    for (const Binding& binding : parent->bindings) {
      if (passes_to_children(binding))
        ++offered.emplace_back(carried_over(binding, *parent, table)).generation;
    }
  }
  return offered;
}

void EntrySelector::admit(const Bindings& offered, bool published, Bindings& kept) const {
  const auto counts = [&](const Binding& each) { return each.published == published && !each.lent; };
  int best = kNoRank;
  for (const Binding& each : kept) best = counts(each) ? std::min(best, rank(each)) : best;
  bool is_open = best == kNoRank, is_narrowed = false;
  for (const Binding& each : kept) {
    if (!counts(each) || rank(each) != best) continue;
    is_open |= find_hold(offered, each) != offered.end();
    is_narrowed |= entry_of(each).parsed.narrows();
  }
  for (const Binding& offer : offered) {
    if (!counts(offer)) continue;
    if (const auto held = find_hold(kept, offer); held != kept.end()) {
      if (!offer.is_own()) held->columns = offer.columns;
    } else if (is_open || offer.level > 0 ||
               (rank(offer) < best && (entry_of(offer).parsed.narrows() || !is_narrowed))) {
      kept.push_back(offer);
    }
  }
}

Bindings EntrySelector::bind(const Table& table, const Bindings& held) {
  const Bindings offered = offers(table);
  const bool has_bound_parent = table.parent && table.parent->is_bound();
  Bindings kept;
  std::ranges::copy_if(held, std::back_inserter(kept), [&](const Binding& each) {
    // A partition is a part of its table, and cannot go on as a part of an earlier one.
    if (has_bound_parent && each.level > 0 && find_hold(offered, each) == offered.end()) return false;
    return by_text_.contains({each.published, each.entry});
  });
  admit(offered, false, kept);
  admit(offered, true, kept);
  if (!std::ranges::all_of(kept, &Binding::lent)) std::erase_if(kept, std::mem_fn(&Binding::lent));
  for (Binding& each : kept) {
    if (each.is_own() || find_hold(offered, each) == offered.end()) tie_columns(each, table);
  }
  note_seen(table, kept);
  return kept;
}

Bindings EntrySelector::lend(const Table& partition, const Table& root) const {
  Bindings lent;
  for (const BoundEntry& decider : deciders(partition))
    lent.emplace_back(carried_over(*decider.binding, partition, root)).lent = true;
  return lent;
}

Bindings EntrySelector::published_bindings(const Table& table) const {
  Bindings bindings = offers(table);
  std::erase_if(bindings, [](const Binding& each) { return !each.published || !each.is_own(); });
  for (Binding& each : bindings) tie_columns(each, table);
  return bindings;
}

Bindings EntrySelector::schema_bindings(std::string_view schema) const {
  Bindings bindings;
  for (const std::size_t index : patterns_) {
    const Entry& entry = entries_[index];
    const Wildcard& wanted = entry.parsed.pattern.schema;
    if (entry.published && wanted.is_literal() && wanted.matches(schema))
      bindings.push_back({.entry = entry.text, .published = true});
  }
  return bindings;
}

void EntrySelector::note_seen(const Table& table, const Bindings& bindings) {
  const std::scoped_lock lock(mutex_);
  for (const Binding& each : bindings) entries_[by_text_.at({each.published, each.entry})].matched = true;
  for (Entry& entry : entries_) {
    if (entry.published) break;
    if (entry.matched) continue;
    entry.matched = entry.parsed.pattern.matches(table.schema, table.name);
    entry.note_miss(table.schema, table.name);
  }
}

// Deciding

std::vector<BoundEntry> EntrySelector::deciders(const Table& table) const {
  std::vector<BoundEntry> found;
  int best = kNoRank;
  for (const Binding& binding : table.bindings) {
    if (binding.published || rank(binding) > best) continue;
    if (rank(binding) < std::exchange(best, rank(binding))) found.clear();
    found.push_back({&entry_of(binding).parsed, &binding});
  }
  add_published_deciders(table, found);
  return found;
}

// As in PostgreSQL: within a publication the nearest table decides, or with publish_via_partition_root the
// highest, and a whole schema outweighs a table's filter. Among publications, only those count that publish
// a partition's rows as those of the highest ancestor.
void EntrySelector::add_published_deciders(const Table& table, std::vector<BoundEntry>& found) const {
  const std::size_t typed = found.size();
  int highest = 0;
  for (std::size_t publication = 0; publication < via_root_.size(); ++publication) {
    if (excepted_[publication].contains(table.root().oid)) continue;
    const bool via_root = via_root_[publication];
    const auto weight = [&](const Binding* each) {
      return std::pair(via_root ? each->level : -each->level, rank(*each));
    };
    const Binding* chosen = nullptr;
    for (const Binding& binding : table.bindings) {
      if (!binding.published || !entry_of(binding).publications.contains(publication)) continue;
      if (chosen == nullptr || weight(&binding) > weight(chosen)) chosen = &binding;
    }
    const int level = chosen != nullptr && via_root ? chosen->level : 0;
    if (chosen == nullptr || level < highest) continue;
    if (level > std::exchange(highest, level)) found.resize(typed);
    found.push_back({&entry_of(*chosen).parsed, chosen});
  }
}

// Answering

std::vector<std::string> EntrySelector::entries_naming(std::string_view schema, std::string_view name) const {
  std::vector<std::string> texts;
  for (const Entry* entry : matching(schema, name)) {
    if (!entry->parsed.pattern.has_wildcard()) texts.push_back(entry->text);
  }
  return texts;
}

bool EntrySelector::is_named(const Table& table) const {
  return std::ranges::any_of(
      table.bindings, [this](const Binding& each) { return !each.lent && rank(each) != kPatternRank; });
}

bool EntrySelector::covers_children(const Table& table) const {
  return std::ranges::any_of(table.bindings,
                             [this](const Binding& each) { return passes_to_children(each); });
}

bool EntrySelector::lists_columns(const Table& table) const {
  return std::ranges::any_of(deciders(table),
                             [](const BoundEntry& each) { return !each.entry->columns.empty(); });
}

std::vector<std::string> EntrySelector::remarks(const Table& table) const {
  std::vector<std::string> remarks;
  const std::vector<BoundEntry> deciding = deciders(table);
  for (const auto& [entry, binding] : deciding) {
    for (const std::string& name : entry->columns) {
      const std::int16_t number = number_of(*binding, name);
      if (!binding->is_own() || number == Binding::ColumnName::kNotFound) continue;
      if (std::cmp_greater(number, table.slots.size()) || table.column(number) != nullptr) continue;
      remarks.push_back(fmt::format("{} goes on without the listed column \"{}\", which was dropped",
                                    table.qualified_name(), name));
    }
  }
  if (deciding.empty()) return remarks;
  for (const Binding& offer : offers(table)) {
    const TableEntry& entry = entry_of(offer).parsed;
    if (!offer.is_own() || entry.pattern.has_wildcard()) continue;
    if (offer.entry == deciding.front().binding->entry) continue;
    if (find_hold(table.bindings, offer) != table.bindings.end()) continue;
    if (!entry.narrows() && !deciding.front().entry->narrows()) continue;
    remarks.push_back(fmt::format("{} keeps the entry '{}' that selected it; '{}' does not apply to it",
                                  table.qualified_name(), deciding.front().binding->entry, offer.entry));
  }
  return remarks;
}

std::optional<std::size_t> EntrySelector::literal_count() const {
  std::set<TablePattern> distinct;
  for (const Entry& entry : entries_) distinct.insert(entry.parsed.pattern);
  if (std::ranges::any_of(distinct, &TablePattern::has_wildcard)) return std::nullopt;
  return distinct.size();
}

std::vector<UnmatchedEntry> EntrySelector::unmatched() const {
  const std::scoped_lock lock(mutex_);
  std::vector<UnmatchedEntry> unmatched;
  for (const Entry& entry : entries_) {
    if (!entry.published && !entry.matched)
      unmatched.push_back({entry.parsed.pattern.text(), entry.suggestion()});
  }
  return unmatched;
}

bool EntrySelector::matches_nothing() const {
  return !entries_.empty() && unmatched().size() == entries_.size();
}

}  // namespace walsift
