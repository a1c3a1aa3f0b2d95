// A script of definitions while it is written: what the files of this folder share.
//
// An object is made when something first requires it, after all that it requires itself, which gives the
// order of the statements before the rows. Whatever could form a cycle, or costs time for each row, comes
// after the rows, when all tables exist.
#pragma once

#include <array>
#include <functional>
#include <set>

#include "catalog/definition/definitions.h"
#include "catalog/definition/objects.h"
#include "catalog/definition/sql_pieces.h"
#include "catalog/type_builder.h"

namespace walsift {

// SQL, and whether the script can use it.
struct Spelling {
  enum class Fate : std::uint8_t {
    kSure,
    kTentative,  // it uses an object that the script does not make, such as a function
    kUnwanted,   // it uses a table, a column or rows that the user has left out
    kLost,
  };

  std::string sql;
  Fate fate = Fate::kSure;
  std::string reason;  // a clause, unless it is sure

  bool is_sure() const { return fate == Fate::kSure; }
  bool is_usable() const { return fate <= Fate::kTentative; }
};

struct DraftColumn {
  SystemRow row;  // of pg_attribute
  std::int16_t number = 0;
  std::string name;          // quoted
  std::string type;          // with its collation
  std::string generation;    // "GENERATED ALWAYS AS ...", if the server is to compute it
  bool has_default = false;  // from CREATE TABLE
};

struct DraftTable {
  enum class Link : std::uint8_t {
    kNone,
    kPartition,
    kInherits,
    // By ALTER TABLE: a child whose columns are in an order of its own, or a partition whose parent could not
    // be partitioned.
    kAdopted,
  };

  SystemRow row;  // of pg_class
  WantedTable wanted;
  std::string name;   // quoted, as the script has it
  std::string label;  // as messages have it

  // The rest is known once it is made.
  std::vector<DraftColumn> columns;
  std::set<std::int16_t> unwanted_columns;
  std::set<std::int16_t> altered_columns;  // they have become text, or could not be made
  bool is_partitioned = false;
  bool routes_rows = false;  // its rows may belong in other partitions than they did
  Link link = Link::kNone;
  std::vector<const DraftTable*> parents;

  Oid oid() const { return wanted.oid; }
  const DraftColumn* column(std::int16_t number) const;
  const DraftColumn* column_like(const DraftColumn& other) const;  // by name
  std::string label_of(const DraftColumn& column) const;
  // Quoted. A column that is left out shows in `uses` only.
  std::vector<std::string> column_names(const std::vector<std::int16_t>& numbers, Uses& uses) const;
};

class Draft {
 public:
  enum class Section : std::uint8_t {
    kObjects,
    kSettings,
    // The rows come here.
    kDefaults,
    kChecks,
    kIndexes,
    kForeignKeys,
    kFinish,
    kSecurity,  // it would hide rows from the checks of foreign keys
    kSuggestions,
  };

  Draft(SystemCatalogs& source, const DefinitionOptions& chosen);

  DraftTable* table(Oid oid);
  // Under which the script has the object. What belongs to a table moves with it.
  ObjectName name_of(ObjectAddress object);
  // Makes the object, if it is not made yet. False if the script cannot.
  bool require(ObjectAddress object);
  bool is_made(ObjectAddress object) const;
  void require_schema(const std::string& name);

  // Runs `write` and requires what it has used. The columns are those of `table`, which may be null.
  Spelling spell(const DraftTable* table, const std::function<std::string(Uses&)>& write);
  // The statement for the object's comment, or nothing. `target` is what follows COMMENT ON.
  std::string comment(ObjectAddress object, std::string_view target, std::int16_t column = 0);

  void add(Section section, std::string_view statements);
  // Adds statements as far as their fate allows, and declares the rest. `what` is a noun phrase.
  void add(Section section, const std::string& what, const Spelling& statements);
  // The same for use within a block.
  std::string within_block(const std::string& what, const Spelling& statements);
  // Declares what has become of something that could not be used: "`outcome`: reason".
  void declare(const std::string& outcome, const Spelling& cause);
  // A comment with the statement that ties a table to another one that is left out, for where that exists.
  void suggest(const std::string& other, const std::function<std::string(Uses&)>& write);
  void shortfall(std::string sentence);
  void note(std::string sentence);

  Definitions finish();

  SystemCatalogs& catalogs;
  const DefinitionOptions& options;
  const Speller speller;
  TypeBuilder types;
  std::map<Oid, DraftTable> tables;
  std::vector<DraftTable*> made_tables;  // parents come before their children
  std::map<Oid, Spelling::Fate> made_indexes;
  std::size_t made_policies = 0;

 private:
  enum class State : std::uint8_t { kBeingMade, kMade, kImpossible };

  void name_tables();
  std::optional<Oid> table_behind(ObjectAddress object);
  bool make(ObjectAddress object);

  std::map<ObjectAddress, State> states_;
  std::map<ObjectAddress, ObjectName> moved_;
  std::map<Oid, std::string> moved_tables_;                    // to which schema
  std::set<std::pair<std::string, std::string>> taken_names_;  // by what has moved
  std::map<std::string, Oid> stored_schemas_;
  std::set<std::string> schemas_;  // that are made
  std::array<std::string, static_cast<std::size_t>(Section::kSuggestions) + 1> sections_;
  Definitions result_;
};

}  // namespace walsift
