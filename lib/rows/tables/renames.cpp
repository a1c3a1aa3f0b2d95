#include "rows/tables/renames.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "base/option_names.h"
#include "catalog/type_builder.h"

namespace walsift {
namespace {

// Other databases may have renamed their copy of an object otherwise, so only the renames count that lead to
// its present name.
class NameTracer {
 public:
  using Names = std::vector<std::string>;  // the latest first

  NameTracer(const Renames& renames, const Catalog& catalog, const Table& table)
      : renames_(renames), catalog_(catalog), types_(catalog), table_(table), alike_{table.oid} {
    const auto [first, last] = renames.namesakes.equal_range({table.schema, table.name});
    for (auto each = first; each != last; ++each) alike_.insert(each->second);
  }

  std::vector<std::shared_ptr<const Table>> trace() {
    if (!of(table_.oid, Rename::Kind::kUnseen).empty()) {
      throw Error(
          fmt::format("{} was altered by a transaction that the WAL does not show, so it is not known "
                      "what its hashed or excluded columns are called",
                      table_.qualified_name()),
          worded("Name them as they are called now, and give <out> another folder."));
    }
    for (const Oid oid : alike_) {
      for (const Rename& detach : of(oid, Rename::Kind::kDetach)) add_names_of(Oid{detach.part}, true);
    }
    for (const auto& parent : table_.inherits) add_names_of(parent->oid, false);
    for (const Oid oid : alike_) add_names(table_.oid, oid, {table_.schema}, {table_.name}, false);
    for (const Column& column : table_.columns) add_names(column);
    return std::move(versions_);
  }

 private:
  using Range = std::ranges::subrange<std::set<Rename>::const_iterator>;

  Range of(Oid object, Rename::Kind kind) const {
    return {renames_.all.lower_bound({object, kind}), renames_.all.upper_bound({object, kind, UINT32_MAX})};
  }

  // `column` is an attnum, or 0 for any.
  Names back_from(Names names, const Range& renames, std::uint32_t column = 0) const {
    for (std::size_t i = 0; i < names.size(); ++i) {
      for (const Rename& rename : renames) {
        if ((column != 0 && rename.part != column) || types_.utf8(rename.to) != names[i]) continue;
        if (std::string from = types_.utf8(rename.from); std::ranges::count(names, from) == 0)
          names.push_back(std::move(from));
      }
    }
    return names;
  }

  Names schema_names(Oid schema) const {
    const auto* const row = catalog_.find<NamespaceRow>(schema);
    return back_from({row != nullptr ? types_.utf8(row->name) : ""}, of(schema, Rename::Kind::kSchema));
  }

  Table& add_version(Oid oid, const std::string& schema, const std::string& name) {
    auto version = std::make_shared<Table>(Table{.oid = oid, .schema = schema, .name = name});
    versions_.push_back(version);
    return *version;
  }

  void add_names_of(Oid parent, bool with_present) {
    const auto* const row = catalog_.find<ClassRow>(parent);
    add_names(parent, parent, row != nullptr ? schema_names(row->schema) : Names{""},
              {row != nullptr ? types_.utf8(row->name) : ""}, with_present);
  }

  void add_names(Oid as, Oid traced, Names schemas, Names names, bool with_present) {
    const auto add_schema = [&](Oid schema) {
      for (std::string& name : schema_names(schema)) {
        if (std::ranges::count(schemas, name) == 0) schemas.push_back(std::move(name));
      }
    };
    if (const auto* const row = catalog_.find<ClassRow>(as)) add_schema(row->schema);
    for (const Rename& move : of(traced, Rename::Kind::kMove)) add_schema(Oid{move.part});
    names = back_from(std::move(names), of(traced, Rename::Kind::kTable));
    for (const std::string& schema : std::views::reverse(schemas)) {
      for (const std::string& name : std::views::reverse(names)) {
        const bool is_present = schema == schemas.front() && name == names.front();
        if (!schema.empty() && !name.empty() && (with_present || !is_present)) add_version(as, schema, name);
      }
    }
  }

  // A namesake may have numbered its columns otherwise.
  void add_names(const Column& column) {
    Names names = {column.name};
    for (const Oid oid : alike_) {
      const std::uint32_t number = oid == table_.oid ? static_cast<std::uint32_t>(column.number) : 0;
      names = back_from(std::move(names), of(oid, Rename::Kind::kColumn), number);
    }
    for (const std::string& name : names | std::views::drop(1) | std::views::reverse)
      add_version(table_.oid, table_.schema, table_.name).columns.emplace_back(column).name = name;
  }

  const Renames& renames_;
  const Catalog& catalog_;
  const TypeBuilder types_;
  const Table& table_;
  std::set<Oid> alike_;
  std::vector<std::shared_ptr<const Table>> versions_;
};

}  // namespace

std::vector<std::shared_ptr<const Table>> Renames::earlier_versions(const Table& table,
                                                                    const Catalog& catalog) const {
  return NameTracer(*this, catalog, table).trace();
}

}  // namespace walsift
