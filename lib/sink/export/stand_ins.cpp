#include "sink/export/stand_ins.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/option_names.h"
#include "catalog/table_builder.h"

namespace walsift {
namespace {

// The first release kept no account, but it stopped at a stand-in in a declared key.
constexpr std::int16_t kAnyColumn = 0;

}  // namespace

void StandIns::begin_pass(const Manifest& manifest) {
  keys_.clear();
  fills_.clear();
  copies_.clear();
  for (const auto& [oid, table] : manifest.tables) {
    for (const std::int16_t number : table.stand_ins) known_[oid].insert(number);
    if (!table.key && !table.name.empty()) known_[oid].insert(kAnyColumn);
  }
}

bool StandIns::spoil_key(const Table& root) const {
  const auto found = known_.find(root.oid);
  return found != known_.end() && std::ranges::any_of(root.key, [&](std::size_t index) {
           const Column& column = root.columns[index];
           return found->second.contains(column.number) ||
                  (root.key_index != Oid{} && found->second.contains(kAnyColumn) && may_not_fit(column));
         });
}

void StandIns::note_key(const Table& root) {
  for (const std::size_t index : root.key) {
    const Column& column = root.columns[index];
    keys_[{root.oid, column.number}] = root.qualified_name() + "." + column.name;
  }
}

void StandIns::note_fills(Oid table, const AlterStep& step) {
  for (const AlterStep::Fill& fill : step.fills) {
    if (fill.exact) fills_.emplace(table, fill.column);
  }
}

void StandIns::note_copy(const Destination& from, const Destination& to) {
  for (const Field& field : to.layout.columns) {
    const auto same = std::ranges::find(from.layout.columns, field.name, &Field::name);
    if (same != from.layout.columns.end())
      copies_.push_back({{from.oid, same->number}, {to.oid, field.number}});
  }
}

void StandIns::settle(const Columns& converted) {
  bool is_spoilt = false;
  const auto add = [&](const Place& place) {
    found_[place.first].insert(place.second);
    if (!known_[place.first].insert(place.second).second || !keys_.contains(place)) return;
    is_spoilt = true;
    log_warning("warning",
                worded("the key column {} has a value that does not fit its type, so the table goes by its "
                       "rows' addresses; <reload> with <as-string> or a wider type brings the key back",
                       keys_.at(place)));
  };
  for (const auto& [table, numbers] : converted) {
    for (const std::int16_t number : numbers) add({table, number});
  }
  std::ranges::for_each(std::exchange(fills_, {}), add);
  for (const auto& [from, to] : std::exchange(copies_, {})) {
    if (known_.contains(from.first) && known_.at(from.first).contains(from.second)) add(to);
  }
  if (is_spoilt) throw KeySpoilt();
}

}  // namespace walsift
