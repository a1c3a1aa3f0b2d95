// The commands that bring back lost rows.
#pragma once

#include "inspect/txns/ddl_log.h"
#include "inspect/txns/rehearsal.h"
#include "inspect/txns/rescue.h"

namespace walsift {

// How to get back what a transaction took away.
class Advice {
 public:
  struct Source {
    std::vector<std::string> words;         // that name the archive and the catalog on a command line
    bool lacks_password = false;            // which was left out of them
    std::vector<std::string> backup_words;  // that name the archive and the backups
    bool has_backup = false;
  };

  // `names` is null without a catalog.
  Advice(const Source& source, const RelationNames* names, const DdlLog& ddl, UndoRehearsal& rehearsal);

  // Lines for postgresql.conf.
  static std::vector<std::string> recovery_settings(const Transaction& transaction);
  // Only if it was tried and gives a script, and the tables were not dropped later in the range.
  std::optional<std::string> undo_command(const Transaction& transaction) const;
  // What else that command, or its script, needs.
  std::vector<std::string> undo_needs(const Transaction& transaction) const;
  // Why there is no such command.
  std::string undo_obstacle(const Transaction& transaction) const;
  // For what DDL took away, which only a backup has.
  std::optional<Rescue> rescue(const Transaction& transaction) const;

 private:
  std::string why_unnamed(const RelFile& file, Lsn lsn) const;
  std::string name_to_give(const Transaction& transaction) const;
  std::string database_obstacle(const Transaction& transaction) const;

  std::string source_, backup_source_;
  bool lacks_password_, has_backup_;
  const RelationNames* names_;
  const DdlLog& ddl_;
  UndoRehearsal& rehearsal_;
};

}  // namespace walsift
