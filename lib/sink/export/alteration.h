// What a schema change means for the rows that are exported already.
#pragma once

#include <map>
#include <memory>

#include "catalog/table.h"
#include "sink/columnar/block.h"
#include "sink/export/entry.h"

namespace walsift {

// A table or partition that holds rows, before and after some DDL.
struct AlteredRelation {
  std::shared_ptr<const Table> before, after;
};

// What a new definition means for the rows that are already exported.
struct Alteration {
  AlterStep step;
  // A column whose exported values no longer hold, so that the source must supply all rows again.
  std::string outdated_column;

  bool changes_anything() const {
    return step.before != step.after || !step.fills.empty() || !step.relabels.empty();
  }
  bool keys_by_new_column() const;
};

// Whether the same stored bytes have the same text.
bool prints_alike(const Type& before, const Type& after);

// `step` comes with its two layouts, which are those of the roots `before` and `after`.
Alteration compare_definitions(AlterStep step, const Table& before, const Table& after,
                               const std::map<Oid, AlteredRelation>& relations, Audience audience);

// Whether rows can be copied from one to the other, column by column.
bool can_copy(const Layout& from, const Layout& to);

}  // namespace walsift
