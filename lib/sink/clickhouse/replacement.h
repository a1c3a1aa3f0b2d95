// Puts a new table in an old one's place in one move.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <algorithm>
#include <iterator>
#include "sink/clickhouse/additions.h"
#include "sink/clickhouse/target.h"

namespace walsift {

// An entry, and ClickHouse as it is when the entry's turn comes.
struct StepContext {
  const Target& target;
  const Manifest& manifest;
  const Entry& entry;
  std::function<std::optional<TableDefinition>(const std::string& name)> find;
  std::function<std::optional<std::string>(const std::string& deed)> find_by_deed;  // a name, by its stamp
  Warn warn;
  bool has_draft = false;  // the entry's table is being filled aside
  bool begun = false;      // the ledger has counted some of the entry's statements
  std::function<std::string(const std::string& query)> ask;  // null for a script, which has no server

  // The table that the entry acts on.
  std::string table() const { return entry.follows_refill() && has_draft ? draft() : entry.table; }
  std::string draft() const { return aside_name(kDraftPrefix, entry); }
  std::string owner() const { return owner_comment(manifest.source, entry.oid); }
  std::string stamp(std::string_view deed) const { return stamp(deed, entry.number); }
  std::string stamp(std::string_view deed, std::uint64_t number) const;

  // Whether an initial load may replace the rows of `live`, which has the entry's name.
  bool may_replace(const TableDefinition& live) const;
  // Throws if the entry's table, which is `live`, lacks what the entries before this one have done.
  void check_continues(const TableDefinition& live) const;
};

// `values` are expressions for `columns`, and `rows` is all that follows FROM.
std::string copy_statement(const Target& target, const std::string& to,
                           const std::vector<std::string>& columns, const std::vector<std::string>& values,
                           std::string_view rows);

// Says what to do if a statement that makes the table fails.
Statement with_remedy(Statement create, const TableDefinition& defined);

// Writes the statements that put a new table in an old one's place. The new one has a stamp, so the table's
// name tells whether the move was made, and until then all can be begun again.
class Replacement {
 public:
  explicit Replacement(const StepContext& context);

  // A table to build in, for the time of one step.
  const std::string& spare() const { return spare_; }

  void add(Statement statement) { statements_.push_back(std::move(statement)); }
  void add_all(std::vector<Statement> more) { std::ranges::move(more, std::back_inserter(statements_)); }
  void create(const std::string& name, const TableDefinition& defined);
  // `values` are expressions for `columns`. `rest` follows FROM and the table.
  void copy(const std::string& to, const std::vector<std::string>& columns, const std::string& from,
            const std::vector<std::string>& values, std::string_view rest);
  // All versions of the rows, in the columns that both tables store.
  void copy(const std::string& to, const TableDefinition& defined, const std::string& from,
            const TableDefinition& source, std::string_view rest = {});
  void write_note(const std::string& name, const TableDefinition& defined);
  // Makes the draft, and notes that on the `live` table.
  void begin_draft(const StepContext& context, TableDefinition draft, TableDefinition live);
  // The step is planned anew if the table is no longer as it was read.
  void require_unchanged(const std::string& name, const TableDefinition& read);
  // Materialized views stay with the names.
  void exchange(const std::string& aside, const std::string& name, const TableDefinition& defined);
  // Exchanges `live` for `result`, with the rows of the table `aside`. That is copied first if the user has
  // altered `live` since it was made. Returns the name that `live` then has.
  std::string put_in_place(const std::string& aside, const TableDefinition& filled, const std::string& name,
                           const TableDefinition& live, const TableDefinition& result);
  // Inserts the rows from `since` on once more, if materialized views have missed them. Doubles collapse.
  void feed_views(const std::string& name, const TableDefinition& live, Lsn since);
  void drop(const std::string& name);

  std::vector<Statement> take() { return std::exchange(statements_, {}); }

 private:
  const Target& target_;
  std::string spare_;
  std::vector<Statement> statements_;
};

}  // namespace walsift
