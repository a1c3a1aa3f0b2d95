#pragma once

#include "inspect/txns/transaction.h"

namespace walsift {

// How to get back what a transaction took away.
class Advice {
 public:
  struct Source {
    std::vector<std::string> words;  // that name the archive and the catalog on a command line
    bool lacks_password = false;     // which was left out of them
  };

  // `names` is null without a catalog.
  Advice(const Source& source, const RelationNames* names);

  bool undo_lacks_password() const { return lacks_password_; }

  // Lines for postgresql.conf.
  static std::vector<std::string> recovery_settings(const Transaction& transaction);
  // Only if the WAL holds all the rows that it took away, and the catalog names their tables.
  std::optional<std::string> undo_command(const Transaction& transaction) const;
  // Why there is no such command.
  std::string undo_obstacle(const Transaction& transaction) const;

 private:
  std::string why_unnamed(const RelFile& file) const;

  std::string source_;
  bool lacks_password_;
  const RelationNames* names_;
};

}  // namespace walsift
