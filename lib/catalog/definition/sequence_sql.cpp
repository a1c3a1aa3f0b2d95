#include "catalog/definition/sequence_sql.h"

#include <fmt/core.h>

#include <algorithm>

#include "redo/backup/relation_pages.h"
#include "redo/backup/sequences.h"

namespace walsift {
namespace {

constexpr int kFirstMajorWithUnloggedSequences = 15;

bool is_sequence(Draft& draft, Oid relation) {
  return draft.catalogs.find("pg_sequence", relation, "seqrelid") != nullptr;
}

class SequenceWriter {
 public:
  SequenceWriter(Draft& draft, Oid oid)
      : draft_(draft),
        object_{catalog_oid::kRelation, oid},
        row_(draft.catalogs.get("pg_sequence", oid, "seqrelid")),
        name_(draft.name_of(object_)) {}

  const ObjectName& name() const { return name_; }
  bool is_unlogged() const {
    return draft_.catalogs.get("pg_class", object_.oid).letter("relpersistence") == 'u';
  }

  std::string options() const {
    return fmt::format("START {} INCREMENT {} MINVALUE {} MAXVALUE {} CACHE {}{}", row_.number("seqstart"),
                       row_.number("seqincrement"), row_.number("seqmin"), row_.number("seqmax"),
                       row_.number("seqcache"), row_.flag("seqcycle") ? " CYCLE" : "");
  }

  std::string create() const {
    Uses uses;
    return fmt::format("CREATE {}SEQUENCE {} AS {} {};\n{}", is_unlogged() ? "UNLOGGED " : "",
                       name_sql(name_), draft_.speller.type(row_.oid("seqtypid"), -1, uses), options(),
                       comment());
  }

  std::string comment() const { return draft_.comment(object_, "SEQUENCE " + name_sql(name_)); }

  // Declares it if it is unknown.
  std::optional<SequenceState> state() const {
    const Catalog& catalog = draft_.catalogs.catalog();
    const SystemRow& relation = draft_.catalogs.get("pg_class", object_.oid);
    const RelFile file = locate_file(catalog.placement.database, catalog.placement.tablespace,
                                     {relation.oid("reltablespace"), relation.oid("relfilenode")});
    const std::optional<SequenceState> state = read_sequence(draft_.catalogs.pages(), file, is_unlogged());
    // ALTER SEQUENCE keeps the value within the bounds, so one beyond them is not this sequence's.
    if (state && state->last_value >= row_.number("seqmin") && state->last_value <= row_.number("seqmax"))
      return state;
    draft_.shortfall(fmt::format("the value of the sequence {} is left out: {}",
                                 name_label(stored_name(draft_.catalogs, object_)),
                                 is_unlogged() ? "it is unlogged" : "the backup and the WAL do not hold it"));
    return std::nullopt;
  }

  // This and the next are for a block.
  std::string set_value(SequenceState state) const { return setval(state) + ";\n"; }

  std::string move_forwards(SequenceState state) const {
    return fmt::format("{} FROM {} WHERE last_value {} '{}' OR (last_value = '{}' AND NOT is_called);\n",
                       setval(state), name_sql(name_), row_.number("seqincrement") > 0 ? '<' : '>',
                       state.last_value, state.last_value);
  }

  void add_value() const {
    if (const auto value = state())
      draft_.add(Draft::Section::kFinish, do_sql(fmt::format("BEGIN {}; END;\n", setval(*value))));
  }

 private:
  std::string setval(SequenceState state) const {
    return fmt::format("PERFORM setval({}, '{}', {})", lookup_sql(name_), state.last_value, state.is_called);
  }

  Draft& draft_;
  ObjectAddress object_;
  const SystemRow& row_;
  ObjectName name_;
};

void create_shared_sequence(Draft& draft, const SequenceWriter& sequence) {
  const std::optional<SequenceState> state = sequence.state();
  draft.add(Draft::Section::kObjects,
            do_sql(block_if(fmt::format("to_regclass({}) IS NULL", lookup_sql(sequence.name())),
                            sequence.create() + (state ? sequence.set_value(*state) : ""))));
  // A copy beside the live tables leaves their sequence alone.
  if (state && draft.options.into.empty())
    draft.add(Draft::Section::kFinish,
              do_sql("BEGIN\n" + indented(sequence.move_forwards(*state)) + "END;\n"));
}

// The sequences that number a table's rows. Rows of a partition are numbered by the tables above it too.
void find_numbering(Draft& draft, Oid table, std::set<Oid>& seen, std::set<Oid>& sequences) {
  if (!seen.insert(table).second) return;
  SystemCatalogs& catalogs = draft.catalogs;
  for (const SystemRow& value : catalogs.where("pg_attrdef", "adrelid", table)) {
    for (const SystemRow& need : catalogs.where("pg_depend", "objid", value.oid())) {
      if (need.oid("classid") == catalog_oid::kDefault && need.oid("refclassid") == catalog_oid::kRelation &&
          is_sequence(draft, need.oid("refobjid")))
        sequences.insert(need.oid("refobjid"));
    }
  }
  for (const SystemRow& part : catalogs.where("pg_depend", "refobjid", table)) {
    if (part.oid("classid") == catalog_oid::kRelation && part.oid("refclassid") == catalog_oid::kRelation &&
        is_sequence(draft, part.oid("objid")))
      sequences.insert(part.oid("objid"));
  }
  if (!catalogs.get("pg_class", table).flag("relispartition")) return;
  for (const Oid parent : parents_of(catalogs, table)) find_numbering(draft, parent, seen, sequences);
}

}  // namespace

std::optional<SequenceOwner> wanted_owner(Draft& draft, Oid relation) {
  if (!is_sequence(draft, relation)) return std::nullopt;
  for (const SystemRow& row : draft.catalogs.where("pg_depend", "objid", relation)) {
    const char kind = row.letter("deptype");
    if (row.oid("classid") != catalog_oid::kRelation || row.oid("refclassid") != catalog_oid::kRelation ||
        (kind != 'a' && kind != 'i'))
      continue;
    const DraftTable* const table = draft.table(row.oid("refobjid"));
    const auto column = static_cast<std::int16_t>(row.number("refobjsubid"));
    if (table != nullptr &&
        (!table->wanted.columns || std::ranges::count(*table->wanted.columns, column) > 0))
      return SequenceOwner{relation, table->oid(), column, kind == 'i'};
  }
  return std::nullopt;
}

std::vector<SequenceOwner> owned_sequences(Draft& draft, const DraftTable& table) {
  std::vector<SequenceOwner> owned;
  for (const SystemRow& row : draft.catalogs.where("pg_depend", "refobjid", table.oid())) {
    if (row.oid("classid") != catalog_oid::kRelation || row.oid("refclassid") != catalog_oid::kRelation)
      continue;
    if (const auto owner = wanted_owner(draft, row.oid("objid"))) owned.push_back(*owner);
  }
  std::ranges::sort(owned, {}, &SequenceOwner::sequence);
  return owned;
}

bool create_sequence(Draft& draft, Oid oid) {
  const std::optional<SequenceOwner> owner = wanted_owner(draft, oid);
  if (owner && owner->is_identity) return draft.require({catalog_oid::kRelation, owner->table});
  const SequenceWriter sequence(draft, oid);
  draft.require_schema(sequence.name().schema);
  if (!owner) {
    create_shared_sequence(draft, sequence);
    return true;
  }
  draft.add(Draft::Section::kObjects, sequence.create());
  for (const SystemRow& column : columns_of(draft.catalogs, owner->table)) {
    if (column.number("attnum") != owner->column) continue;
    draft.add(Draft::Section::kFinish,
              fmt::format("ALTER SEQUENCE {} OWNED BY {}.{};\n", name_sql(sequence.name()),
                          draft.table(owner->table)->name, name_sql(column.text("attname"))));
  }
  sequence.add_value();
  return true;
}

std::string identity_sql(Draft& draft, const DraftTable& table, const SequenceOwner& owner) {
  const SequenceWriter sequence(draft, owner.sequence);
  const std::string name = name_sql(sequence.name());
  if (draft.catalogs.major() >= kFirstMajorWithUnloggedSequences &&
      sequence.is_unlogged() != (table.row.letter("relpersistence") == 'u')) {
    draft.add(Draft::Section::kSettings, fmt::format("ALTER SEQUENCE {} SET {};\n", name,
                                                     sequence.is_unlogged() ? "UNLOGGED" : "LOGGED"));
  }
  draft.add(Draft::Section::kFinish, sequence.comment());
  sequence.add_value();
  return fmt::format("GENERATED {} AS IDENTITY (SEQUENCE NAME {} {})",
                     table.column(owner.column)->row.letter("attidentity") == 'a' ? "ALWAYS" : "BY DEFAULT",
                     name, sequence.options());
}

void advance_sequences(Draft& draft) {
  std::set<Oid> seen, sequences;
  for (const auto& [oid, table] : draft.tables) {
    for (const SequenceOwner& owner : owned_sequences(draft, table)) sequences.insert(owner.sequence);
    if (draft.options.into.empty()) find_numbering(draft, oid, seen, sequences);
  }
  for (const Oid oid : sequences) {
    const SequenceWriter sequence(draft, oid);
    if (const auto state = sequence.state()) {
      draft.add(Draft::Section::kFinish,
                do_sql(block_if(fmt::format("to_regclass({}) IS NOT NULL", lookup_sql(sequence.name())),
                                sequence.move_forwards(*state))));
    }
  }
}

}  // namespace walsift
