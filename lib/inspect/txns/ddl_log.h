// The DDL of committed transactions, in words, as the history of the catalogs shows it.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "catalog/history/ddl_classifier.h"
#include "inspect/txns/transaction.h"

namespace walsift {

class DdlLog {
 public:
  struct Commit {
    std::vector<Ddl> ddl;
    bool hidden = false;  // the WAL does not show all of its catalog changes
  };

  // Adds one database's, from `start` on. `catalog` is as of then.
  void read(Catalog catalog, const CatalogHistory& history, Lsn start);

  // Null if that commit changed no catalog row that matters.
  const Commit* find(Lsn commit) const;
  // Whether a rewrite was filling this file with a table's existing rows.
  bool is_rewriting(const RelFile& file, Lsn lsn) const;
  // Whether any DDL concerns a table that matches.
  bool concerns(const TablePattern& pattern) const;
  // The first later commit that drops a relation, or that renames it, or renames, retypes or drops a column.
  std::optional<Lsn> dropped_after(const TableRows& table, Lsn commit) const {
    return first_after(drops_, table, commit);
  }
  std::optional<Lsn> redefined_after(const TableRows& table, Lsn commit) const {
    return first_after(redefinitions_, table, commit);
  }

 private:
  using InDatabase = std::pair<Oid, Oid>;  // a database, and a relation or a file number of its own
  using Events = std::set<std::pair<InDatabase, Lsn>>;

  struct Rewrite {
    Lsn begin, end;
  };

  static std::optional<Lsn> first_after(const Events& events, const TableRows& table, Lsn commit);
  void take_change(const Catalog& catalog, const LoggedCatalogChange& logged);
  void take_commit(const Catalog& catalog, const CatalogCommit& commit);
  void take_relation(const Catalog& catalog, const LoggedCatalogChange& logged);
  void take_new_file(const Catalog& catalog, const ClassRow& relation, const NewFile& file, Lsn lsn);
  void take_column(const Catalog& catalog, const AttributeRow* before, const AttributeRow* after);
  void take_schema(const NamespaceRow* before, const NamespaceRow* after);
  void take_type(const Catalog& catalog, const TypeRow* before, const TypeRow* after);
  void take_label(const Catalog& catalog, const EnumRow* before, const EnumRow* after);

  Ddl& add(DdlAction action, const Catalog& catalog, const ClassRow& relation, std::string detail = {});
  std::vector<RelationName> tables_of(const Catalog& catalog, Oid relation) const;
  std::string type_name(const Catalog& catalog, const TypeRow& type) const;
  std::string text(const std::string& stored) const;
  void drop_implied_steps();
  void note_losses(const Catalog& catalog);

  std::shared_ptr<const Encoding> encoding_;
  std::map<Lsn, Commit> commits_;
  Events drops_, redefinitions_;
  std::multimap<InDatabase, Rewrite> rewrites_;  // by file number

  // Of the transaction at hand. The rows that tie an index or a partition to its table come after it is
  // made, and go before it is dropped.
  std::vector<Ddl> steps_;
  std::unordered_map<Oid, Oid> indexed_;
  std::unordered_map<Oid, std::vector<RelationName>> former_tables_;
  std::unordered_set<Oid> made_;
  std::set<std::pair<Oid, std::int16_t>> added_columns_;
  std::unordered_set<Oid> retyped_;  // the tables of which a rewrite may compute a column anew
  DdlClassifier classifier_;
};

}  // namespace walsift
