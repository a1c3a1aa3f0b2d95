// What the catalogs say of any object: its name, its comment, and what it is a part of.
#pragma once

#include <optional>

#include "catalog/definition/system_catalogs.h"
#include "catalog/expression/speller.h"

namespace walsift {

// The oids of catalogs, as an ObjectAddress has them.
namespace catalog_oid {
inline constexpr Oid kType{1247}, kFunction{1255}, kRelation{1259}, kRole{1260}, kCast{2605}, kPolicy{3256},
    kAccessMethod{2601}, kDefault{2604}, kConstraint{2606}, kSchema{2615}, kOperatorClass{2616},
    kOperator{2617}, kExtension{3079}, kStatistics{3381}, kCollation{3456}, kDictionary{3600},
    kSearchConfiguration{3602};
}  // namespace catalog_oid

// The schema is empty for an object that lies in none.
ObjectName stored_name(SystemCatalogs& catalogs, ObjectAddress object);
// Such as "the function public.f".
std::string object_label(SystemCatalogs& catalogs, ObjectAddress object);

// The object on which this one depends with the given pg_depend.deptype: 'e' its extension, 'i' what makes it
// as a side effect.
std::optional<ObjectAddress> owner_of(SystemCatalogs& catalogs, ObjectAddress object, char dependency);

// The row of pg_description, or null.
const SystemRow* find_comment(SystemCatalogs& catalogs, ObjectAddress object, std::int16_t column = 0);

// Those that are not dropped, by attnum.
std::vector<SystemRow> columns_of(SystemCatalogs& catalogs, Oid relation);
// The parents of a table or an index, in order, and its children. A partition that is being detached has
// none.
std::vector<Oid> parents_of(SystemCatalogs& catalogs, Oid relation);
std::vector<Oid> children_of(SystemCatalogs& catalogs, Oid relation);

// By a column that holds a name, so that a script does not depend on where rows are stored.
std::vector<SystemRow> sorted_by(std::vector<SystemRow> rows, std::string_view column);

}  // namespace walsift
