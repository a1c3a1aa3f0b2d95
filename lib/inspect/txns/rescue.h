// The `extract` command that brings back what a transaction's DDL took away.
#pragma once

#include "inspect/txns/transaction.h"

namespace walsift {

struct Rescue {
  std::string command;
  std::vector<std::string> notes;  // what it needs, and what its script does
};

// `source` is the command's words for the archive and the backup, each after a space. The command needs no
// database's name, as the transaction tells that.
std::optional<Rescue> plan_rescue(const Transaction& transaction, std::string_view source);

}  // namespace walsift
