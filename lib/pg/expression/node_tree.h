// The text of a pg_node_tree, in which the catalogs store expressions:
//   {OPEXPR :opno 521 :args ({VAR :varattno 1} {CONST :constvalue 4 [ 7 0 0 0 0 0 0 0 ]}) :location -1}
// It names its nodes and fields, so one parser serves every major. What they mean is the reader's business.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "pg/ids.h"

namespace walsift {

// Something stored for which no exact SQL is known.
class Unspellable : public Error {
 public:
  using Error::Error;
};

}  // namespace walsift
