#include "sink/export/chosen_values.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "rows/filter/table_entry.h"
#include "sink/export/folder.h"
#include "sink/export/scratch_tables.h"

namespace walsift {
namespace {

std::filesystem::path key_folder() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets variables
  const char* const state = std::getenv("XDG_STATE_HOME");
  const char* const home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (state != nullptr && *state == '/') return std::filesystem::path(state) / "walsift";
  if (home == nullptr || *home != '/') throw Error("neither XDG_STATE_HOME nor HOME names a folder");
  return std::filesystem::path(home) / ".local/state/walsift";
}

}  // namespace

void ChosenValues::seal_for(std::shared_ptr<const Designs> designs) {
  if (designs && std::ranges::any_of(designs->tables, &TableDesign::hashes)) hashing_ = std::move(designs);
}

void ChosenValues::spare(const Table& root, const DesignTies& ties) {
  if (hashing_ && !merged_design(*hashing_, ties).hashes()) spared_.insert(root.oid);
}

bool ChosenValues::may_be_hashed(const Table& table) {
  if (!hashing_) return false;
  const Table& root = table.root();
  if (merged_design(*hashing_, tie_designs(*hashing_, root, {})).hashes()) spared_.erase(root.oid);
  return !spared_.contains(root.oid);
}

// A scratch table has the values of another table, whose entries, exclusions and design do not name it.
bool ChosenValues::may_copy_secrets(const Table& table) const {
  if (!is_repack_table(table) && !may_be_squeeze_table(table)) return false;
  return hashing_ || !filter_.exclusions().empty() ||
         std::ranges::any_of(filter_.entries(),
                             [](const std::string& entry) { return parse_table_entry(entry).narrows(); });
}

// A definition that the entries do not suit is refused when its turn comes. Until then none of it is chosen.
ValueChoice::TableUse ChosenValues::use_of(const Table& table) {
  TablePlan plan;
  try {
    plan = filter_.plan(table);
  } catch (const UsageError&) {
    return {.columns = std::vector(table.columns.size(), Use::kNone), .lists_columns = true};
  }
  TableUse use{.columns = std::vector(table.columns.size(), Use::kNone),
               .lists_columns = plan.lists_columns || !filter_.exclusions().columns.empty(),
               .filters_rows = plan.filter != nullptr};
  if (plan.filter) {
    for (const std::string& name : plan.filter->columns())
      use.columns[find_column(table, name)] = Use::kFilter;
    predicates_[table.oid] = plan.filter;
  }
  const bool is_sealed = may_be_hashed(table) || may_copy_secrets(table);
  use.lists_columns |= is_sealed;
  for (const std::size_t column : plan.columns) use.columns[column] = is_sealed ? Use::kFilter : Use::kOutput;
  return use;
}

bool ChosenValues::passes(const ChangeBatch& batch, const Change& change) {
  return predicates_.at(change.table->oid)->accepts(reader_.after(batch, change), context_).value_or(false);
}

// Without the key a run takes these values from the WAL or a backup again, so it need not stop for it.
const SealingKey& ChosenValues::key() {
  if (key_) return *key_;
  SealingKey& key = key_.emplace(random_sealing_key());
  try {
    const std::filesystem::path path = key_folder() / (export_id_ + ".key");
    const std::string saved = path_exists(path) ? read_file(path) : "";
    if (saved.size() == key.size()) {
      std::ranges::copy(to_bytes(saved), key.begin());
    } else {
      std::error_code reported_by_the_write;
      std::filesystem::create_directories(path.parent_path(), reported_by_the_write);
      replace_file(path, key);
    }
  } catch (const Error& error) {
    key_failure_ = error.summary();
  }
  return key;
}

}  // namespace walsift
