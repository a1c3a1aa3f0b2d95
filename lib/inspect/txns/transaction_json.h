// Transactions as JSON.
#pragma once

#include "inspect/common/fields.h"
#include "inspect/txns/advice.h"

namespace walsift {

// One line. `fields` is scratch space.
void print_transaction_json(const Transaction& transaction, const Advice& advice, Fields& fields,
                            Buffer& out);

}  // namespace walsift
