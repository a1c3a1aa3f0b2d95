#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "inspect/txns/transaction.h"

namespace walsift {

// Reads DDL out of the changes that committed transactions made to the catalog.
class DdlLog final : public CatalogWatcher {
 public:
  struct Commit {
    std::vector<Ddl> ddl;
    bool hidden = false;  // the WAL does not show all of its catalog changes
  };

  void reset(const Catalog& catalog) override;
  void change(const Catalog& catalog, const LoggedCatalogChange& logged) override;
  void commit(const Catalog& catalog, const CommittedTransaction& transaction) override;

  // Null if that commit changed no catalog row that matters.
  const Commit* find(Lsn commit) const;
  // Whether a rewrite was filling this file with a table's existing rows.
  bool is_rewriting(Oid file_number, Lsn lsn) const;
  // Whether any DDL concerns a table that matches.
  bool concerns(const TablePattern& pattern) const;
  // The first later commit that drops a relation, or that renames it, or renames, retypes or drops a column.
  std::optional<Lsn> dropped_after(Oid relation, Lsn commit) const {
    return first_after(drops_, relation, commit);
  }
  std::optional<Lsn> redefined_after(Oid relation, Lsn commit) const {
    return first_after(redefinitions_, relation, commit);
  }

 private:
  using Events = std::set<std::pair<Oid, Lsn>>;

  struct Rewrite {
    Lsn begin, end;
  };

  static std::optional<Lsn> first_after(const Events& events, Oid relation, Lsn commit);
  void take_relation(const Catalog& catalog, const ClassRow* before, const ClassRow* after, Lsn lsn);
  void take_new_file(const Catalog& catalog, const ClassRow& before, const ClassRow& after, Lsn lsn);
  void take_column(const Catalog& catalog, const AttributeRow* before, const AttributeRow* after);
  void take_schema(const NamespaceRow* before, const NamespaceRow* after);
  void take_type(const Catalog& catalog, const TypeRow* before, const TypeRow* after);
  void take_label(const Catalog& catalog, const EnumRow* before, const EnumRow* after);

  Ddl& add(Ddl::Action action, const Catalog& catalog, const ClassRow& relation, std::string detail = {});
  std::vector<RelationName> tables_of(const Catalog& catalog, Oid relation) const;
  std::string type_name(const Catalog& catalog, const TypeRow& type) const;
  std::string text(const std::string& stored) const;
  void drop_implied_steps();

  std::shared_ptr<const Encoding> encoding_;
  std::map<Lsn, Commit> commits_;
  Events drops_, redefinitions_;
  std::unordered_multimap<Oid, Rewrite> rewrites_;  // by file number

  // Of the transaction at hand. The rows that tie an index or a partition to its table come after it is
  // made, and go before it is dropped.
  std::vector<Ddl> steps_;
  std::unordered_map<Oid, Oid> indexed_;
  std::unordered_map<Oid, std::vector<RelationName>> former_tables_;
  std::unordered_map<Oid, Lsn> filling_;  // since when, by the file number of a transient table
  std::unordered_set<Oid> made_;
  std::unordered_set<LocalFile> left_files_;
};

}  // namespace walsift
