#include "sink/export/first_images.h"

#include <algorithm>

#include "sink/columnar/converter.h"

namespace walsift {
namespace {

constexpr std::size_t kIdentityOverhead = 80;  // of a string in a hash set

std::string identity_of(const Table& table, const Layout& layout, std::span<const Value> row, Tid tid) {
  Buffer identity;
  identity.append_raw(table.oid);
  if (layout.key.empty()) identity.append_raw(tid.packed());
  for (const std::size_t index : layout.key) {
    const Value& value = row[source_column(table, layout.columns[index])];
    identity.append_raw(value.state);
    append_string(identity, as_text(value.bytes));
  }
  return std::string(identity.text());
}

}  // namespace

std::shared_ptr<ChangeBatch> FirstImages::undo(const std::shared_ptr<const ChangeBatch>& batch) {
  auto undone = std::make_shared<ChangeBatch>();
  undone->toast_values = batch->toast_values;
  undone->large_bytes = batch->large_bytes;
  undone->owned = batch->owned;
  undone->owned.push_back(batch);
  for (const Change& change : batch->changes) {
    if (change.op != Op::kInsert && !change.has_before()) {
      take_notice(change);
    } else if (const Oid root = change.table->root().oid; !is_upset(root)) {
      if (const Layout* const layout = find_(root)) undo_row(*batch, change, *layout, *undone);
    }
  }
  std::erase_if(undone->changes, [this](const Change& each) { return is_upset(each.table->root().oid); });
  return undone;
}

void FirstImages::take_notice(const Change& change) {
  if (change.table != nullptr) upset(change.table->root().oid);
  upsets_all_ |= change.op == Op::kGap && change.table == nullptr;
  if (change.notice == nullptr) return;
  for (const auto& table : {change.notice->before, change.notice->after}) {
    if (table) upset(table->root().oid);
  }
}

void FirstImages::upset(Oid root) {
  upset_.insert(root);
  if (const auto node = seen_.extract(root)) {
    for (const std::string& identity : node.mapped()) used_ -= identity.size() + kIdentityOverhead;
  }
}

void FirstImages::undo_row(const ChangeBatch& batch, const Change& change, const Layout& layout,
                           ChangeBatch& undone) {
  const Table& table = *change.table;
  const Oid root = table.root().oid;
  std::string before, after;
  if (change.has_before()) before = identity_of(table, layout, reader_.before(batch, change), change.old_tid);
  if (change.has_after()) after = identity_of(table, layout, reader_.after(batch, change), change.new_tid);
  const auto add = [&](Op op) {
    Change& back = undone.changes.emplace_back(change);
    back.op = op;
    std::swap(back.before, back.after);
    std::swap(back.old_tid, back.new_tid);
  };
  if (before == after) {
    if (is_first(root, std::move(before))) add(Op::kUpdate);
  } else {
    if (change.has_before() && is_first(root, std::move(before))) add(Op::kInsert);
    if (change.has_after() && is_first(root, std::move(after))) add(Op::kDelete);
  }
  if (used_ > memory_)
    upset(std::ranges::max_element(seen_, {}, [](const auto& each) { return each.second.size(); })->first);
}

bool FirstImages::is_first(Oid root, std::string identity) {
  const std::size_t size = identity.size() + kIdentityOverhead;
  if (!seen_[root].insert(std::move(identity)).second) return false;
  used_ += size;
  return true;
}

std::shared_ptr<const Table> shared_table(const ChangeBatch& batch, const Table& table) {
  const auto owner = std::ranges::find(batch.owned, &table, &std::shared_ptr<const void>::get);
  if (owner == batch.owned.end()) return std::make_shared<const Table>(table);
  return {*owner, &table};
}

}  // namespace walsift
