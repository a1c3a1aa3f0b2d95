// Which of the user's designs a table has, whatever it and its columns are called now.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "catalog/table.h"
#include "sink/columnar/design.h"

namespace walsift {

// A tie is made when a name matches, and lasts as long as the design names it.
struct DesignTies {
  // Patterns of designs. Of those with no wildcard the last rules, and the others add only their hashes.
  std::vector<std::string> designs;
  // Those of them that give only their hashes, as the table looks like a successor of theirs.
  std::vector<std::string> borrowed;
  // The first that a table still has stands for the name. Those that got the name later share its hash.
  std::vector<Binding::ColumnName> columns;
  std::string named_by;         // the design whose `name` it bears, until another table gets that source name
  bool is_named = false;        // the designs have given it its name or its database
  std::vector<Oid> partitions;  // also those that were detached, which have its designs from here
  std::vector<std::int16_t> clear;  // the columns of which the designs say `hash = false`

  bool operator==(const DesignTies&) const = default;
  // Null if the table has no such column.
  const Column* column(const Table& root, const std::string& name) const;
};

// `held`, brought up to date with this version of the table.
DesignTies tie_designs(const Designs& designs, const Table& root, DesignTies held);
// Gives an inheritance child, or a partition that has left, the designs of its parent.
void inherit_designs(const DesignTies& ties, const Layout& parent, const Table& heir, DesignTies& inherited);
// Gives a table that resembles the other one its hashes.
void borrow_hashes(const Designs& designs, const DesignTies& ties, const Layout& original, const Table& table,
                   DesignTies& borrowing);
DesignTies without_borrowed(DesignTies ties);
// Whether the table has the source name that `named_by` is for.
bool has_naming_name(const Designs& designs, const DesignTies& ties, std::string_view schema,
                     std::string_view table);
// The design whose `name` the table is to bear; null if there is none.
const TableDesign* naming_design(const Designs& designs, const DesignTies& ties);

// All that the ties stand for, as one design. Its pattern and place are those of the last that counted.
TableDesign merged_design(const Designs& designs, const DesignTies& ties);

// What the table is called if that is not taken, with a database of its own before a slash. `designs` may be
// null.
std::string wanted_name(const Designs* designs, const DesignTies& ties, std::string_view schema,
                        std::string_view table);

}  // namespace walsift
