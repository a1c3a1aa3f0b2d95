// The layout that each table has in one export, with all that the export remembers of it.
#pragma once

#include "sink/export/table_choice.h"
#include "sink/export/table_register.h"

namespace walsift {

// TableChoice tells what the options make of a table. This adds what the export has settled earlier: the ties
// to designs, the spelling of the first release, and keys that do not serve.
class TableLayouts {
 public:
  TableLayouts(TableRegister& tables, const TableChoice& choice, Audience audience)
      : tables_(tables), choice_(choice), audience_(audience) {}

  // For a version whose rows are to be exported.
  Layout take(const Table& root);
  // The attnums that its rows go by; none for their addresses.
  std::vector<std::int16_t> key_of(const Table& root) const;
  // The layout that it would have with this key. All of its columns must exist.
  Layout with_key(const Table& root, const std::vector<std::int16_t>& key);

  // From the layout that a live table was exported with, if its design has changed since.
  std::optional<AlterStep> find_redesign(const Table& root);
  // A partition's rows go by its root's design. Throws if that would show what the partition's own hashes.
  void check_hashes_are_kept(const Table& relation) const;
  // For a table whose rows all come anew.
  void forget_spelling(Oid table) { keeping_hex_.erase(table); }

 private:
  Layout designed(const Table& root);
  Layout spelt(Layout layout, const Table& root);
  void recall_spelling(const Table& root);

  TableRegister& tables_;
  const TableChoice& choice_;
  const Audience audience_;
  std::set<Oid> keeping_hex_;  // tables that the first release began, with types that are printed since
};

}  // namespace walsift
