// Schema changes in words.
#pragma once

#include <string>

#include "rows/change.h"

namespace walsift {

// What a schema change did, for people: "added column note text, renamed column a to b". Names are not
// escaped.
std::string describe_ddl(const Notice& notice);

// Whether statements written for `before` still mean the same to `after`.
bool keeps_names_and_types(const Table& before, const Table& after);

}  // namespace walsift
