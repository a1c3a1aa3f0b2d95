#include "inspect/common/relation_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/ascii.h"
#include "base/human.h"
#include "pg/record/storage.h"
#include "pg/record/xact.h"
#include "pg/types/quoted_name.h"

namespace walsift {

const RelationNames::Database* RelationNames::database(Oid oid, Lsn lsn) const {
  const auto found = std::ranges::lower_bound(databases_, std::pair(oid, lsn), {}, [](const auto& each) {
    return std::pair(each->life.row.oid, each->life.dropped);
  });
  return found != databases_.end() && (*found)->life.row.oid == oid ? found->get() : nullptr;
}

const RelationNames::Name* RelationNames::find(const RelFile& file, Lsn lsn) const {
  const Database* const owner = database(file.database, lsn);
  if (owner == nullptr) return nullptr;
  if (const FileName* const found = owner->files ? owner->files->find(file, lsn) : nullptr)
    return &names_.find(found)->second;
  if (!owner->has_lacked_a_name.load(std::memory_order_relaxed)) owner->has_lacked_a_name = true;
  return nullptr;
}

bool RelationNames::has_catalog_of(Oid oid, Lsn lsn) const {
  const Database* const found = database(oid, lsn);
  return found != nullptr && found->files;
}

bool RelationNames::source_has_database(const std::string& name) const {
  return std::ranges::any_of(databases_, [&](const auto& each) { return each->life.name_in_source == name; });
}

bool RelationNames::may_lack_names() const {
  return std::ranges::any_of(databases_, [](const auto& each) { return each->doubt.has_value(); });
}

std::optional<Doubt> RelationNames::doubt() const {
  for (const auto& each : databases_) {
    if (each->doubt && each->has_lacked_a_name) return each->doubt;
  }
  return std::nullopt;
}

bool RelationNames::mark(const TablePattern& pattern, bool Name::* flag) {
  bool any = false;
  for (auto& [file, name] : names_) {
    if (!matches_any(pattern, std::array{file->name, file->table_name}) &&
        !matches_any(pattern, file->ancestors))
      continue;
    name.*flag = true;
    any = true;
  }
  return any;
}

UsageError RelationNames::mismatch(const TablePattern& pattern) const {
  std::set<std::string> known, namesakes;  // a forgotten schema or pair of quotes is the usual mistake
  const auto note = [&](const RelationName& each) {
    const bool is_namesake = to_lower(each.name) == to_lower(pattern.name.text());
    (is_namesake ? namesakes : known).insert(quoted_name(each.schema) + "." + quoted_name(each.name));
  };
  for (const auto& [file, name] : names_) {
    note(file->name);
    std::ranges::for_each(file->ancestors, note);
  }
  const auto nearest = namesakes.empty()
                           ? nearest_name(pattern.text(), std::vector(known.begin(), known.end()))
                           : *namesakes.begin();
  std::string remedy = nearest ? fmt::format("Did you mean {}? ", *nearest) : "";
  for (const auto& each : databases_) {
    if (!each->doubt) continue;
    remedy += fmt::format("Its name may be unknown because {}. {}", each->doubt->cause, each->doubt->remedy);
    break;
  }
  return UsageError(fmt::format("no table matches --table {} in this range", pattern.text()),
                    std::string(trim(remedy)));
}

bool RelationNames::touches_chosen(const Record& record) const {
  const auto is_chosen = [&](const RelFile& file) {
    const Name* const name = find(file, record.lsn());
    return name != nullptr && name->chosen;
  };
  const Packed<RelFile> managed = files_managed_by(record);
  return std::ranges::any_of(record.blocks(), is_chosen, &BlockRef::file) ||
         std::any_of(managed.begin(), managed.end(), is_chosen);
}

TablePattern parse_table_pattern(const std::string& text) {
  const TableEntry entry = parse_table_entry(text);
  if (!entry.columns.empty() || entry.where) {
    throw UsageError("this command cannot choose by columns or by a condition",
                     "Give --table a name or a pattern, or use `walsift rows`.");
  }
  return entry.pattern;
}

bool matches_any(const TablePattern& pattern, std::span<const RelationName> names) {
  return std::ranges::any_of(
      names, [&](const RelationName& each) { return pattern.matches(each.schema, each.name); });
}

std::string file_text(const RelFile& file) {
  return fmt::format("{}/{}/{}", raw(file.tablespace), raw(file.database), raw(file.number));
}

std::optional<RelFile> parse_file(std::string_view text) {
  std::array<std::uint32_t, 3> numbers{};
  for (std::uint32_t& number : numbers) {
    if (&number != numbers.data()) {
      if (!text.starts_with('/')) return std::nullopt;
      text.remove_prefix(1);
    }
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (failure != std::errc{}) return std::nullopt;
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  }
  if (!text.empty()) return std::nullopt;
  return RelFile{Oid{numbers[0]}, Oid{numbers[1]}, Oid{numbers[2]}};
}

Packed<RelFile> files_managed_by(const Record& record) {
  if (record.rmgr() == Rmgr::kStorage) {
    const StorageOp op = storage_op(record.info());
    ByteCursor in(record.main());
    if (op == StorageOp::kTruncate) in.skip(4, "block count");
    if (op == StorageOp::kCreate || op == StorageOp::kTruncate) return {in, 1, "file"};
  }
  if (record.rmgr() == Rmgr::kTransaction) {
    const XactOp op = xact_op(record.info());
    if (is_commit(op) || is_abort(op)) return parse_xact_end(record).dropped_files;
  }
  return {};
}

}  // namespace walsift
