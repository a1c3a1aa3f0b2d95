#pragma once

#include "inspect/txns/transaction.h"

namespace walsift {

// How to get back what a transaction took away.
class Advice {
 public:
  // `source` is the words that name the archive and the catalog on a command line. `names` is null without
  // a catalog.
  Advice(const std::vector<std::string>& source, const RelationNames* names);

  // Lines for postgresql.conf.
  static std::vector<std::string> recovery_settings(const Transaction& transaction);
  // Only if the WAL holds all the rows that it took away, and the catalog names their tables.
  std::optional<std::string> undo_command(const Transaction& transaction) const;
  // Why there is no such command.
  std::string undo_obstacle(const Transaction& transaction) const;

 private:
  std::string why_unnamed(const RelFile& file) const;

  std::string source_;
  const RelationNames* names_;
};

}  // namespace walsift
