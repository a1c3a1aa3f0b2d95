// Designs for a database that begins with the names to which migrations have brought the others.
#pragma once

#include <memory>
#include <string>

#include "sink/columnar/design.h"

namespace walsift {

// `designs`, with the later names from the exports in a folder of several databases.
std::shared_ptr<const Designs> with_later_names(Designs designs, const std::string& folder);

}  // namespace walsift
