// Any system catalog of one database at a PageSource's position, with its columns by name.
//
// The layouts come from the backup's own pg_attribute, so nothing here knows a major. A catalog is read when
// it is first asked for, and rows and views stay valid as long as the SystemCatalogs. For one thread.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/catalog.h"
#include "pg/types/type.h"
#include "redo/backup/page_source.h"

namespace walsift {

class SystemTable;

// A null reads as 0, false or empty. A column that this major lacks is an error, except for `has`.
class SystemRow {
 public:
  SystemRow(SystemTable& table, Bytes tuple) : table_(&table), tuple_(tuple) {}

  // Whether this major has the column, and the value is not null.
  bool has(std::string_view column) const;

  Oid oid(std::string_view column = "oid") const;      // also regproc
  std::int64_t number(std::string_view column) const;  // int2, int4, int8
  float real(std::string_view column) const;
  bool flag(std::string_view column) const { return letter(column) != 0; }
  char letter(std::string_view column) const;
  // A name or a text in UTF-8, as `to_utf8` gives it.
  std::string text(std::string_view column) const;
  // In the server's encoding: a name without its padding, a varlena inflated and without its header.
  std::string_view stored(std::string_view column) const;

  std::vector<std::int16_t> numbers(std::string_view column) const;  // int2[], int2vector
  std::vector<char> letters(std::string_view column) const;          // "char"[]
  std::vector<Oid> oids(std::string_view column) const;              // oid[], oidvector
  std::vector<std::string> texts(std::string_view column) const;     // text[], in UTF-8

 private:
  SystemTable* table_;
  Bytes tuple_;
};

class SystemCatalogs {
 public:
  // `catalog` is `read_catalog` of `pages` at its present position. Both must outlive this, and stay there.
  SystemCatalogs(PageSource& pages, const Catalog& catalog);
  ~SystemCatalogs();

  PageSource& pages() const { return pages_; }
  const Catalog& catalog() const { return catalog_; }
  int major() const { return catalog_.major; }
  const Encoding& encoding() const { return *encoding_; }

  // `table` is a name such as "pg_proc". Rows come in the order in which they are stored.
  const std::vector<SystemRow>& all(std::string_view table);
  // Those whose `column`, an oid, has this value.
  const std::vector<SystemRow>& where(std::string_view table, std::string_view column, Oid value);
  // The first of those, or null.
  const SystemRow* find(std::string_view table, Oid value, std::string_view column = "oid");
  // The same, but it throws if there is none.
  const SystemRow& get(std::string_view table, Oid value, std::string_view column = "oid");
  // Holds none of the rows in memory.
  std::size_t count(std::string_view table);

  // In UTF-8. A byte that has no form in it is spelt out in hex, and the result joins `escaped_texts`.
  std::string text(std::string_view stored);
  const std::set<std::string>& escaped_texts() const { return escaped_texts_; }

 private:
  const ClassRow& relation_named(std::string_view name) const;
  SystemTable& open(std::string_view name);
  RelFile file_of(const ClassRow& relation) const;

  PageSource& pages_;
  const Catalog& catalog_;
  std::shared_ptr<const Encoding> encoding_;
  std::map<std::string_view, const ClassRow*> relations_;  // of pg_catalog
  std::map<std::string_view, std::unique_ptr<SystemTable>> tables_;
  std::set<std::string> escaped_texts_;
};

}  // namespace walsift
