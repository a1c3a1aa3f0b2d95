// What makes a file GeoParquet.
#pragma once

#include <span>
#include <string>

#include "sink/columnar/layout.h"

namespace walsift::parquet {

// The value of the footer's key "geo". Empty if no column is spatial.
std::string geo_metadata(std::span<const Field> fields);

}  // namespace walsift::parquet
