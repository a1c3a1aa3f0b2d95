// The rows of a live server, in one snapshot of it.
#pragma once

#include <functional>

#include "catalog/source/connection.h"
#include "rows/filter/table_filter.h"
#include "sink/columnar/layout.h"

namespace walsift {

class LiveSource {
 public:
  using Take = std::function<void(const std::shared_ptr<const ChangeBatch>&)>;

  // Throws unless it is that database. The `locked` tables cannot be truncated or rewritten while it lives,
  // which the snapshot would not hide.
  LiveSource(const std::string& dsn, const SourceIdentity& identity, std::span<const Table* const> locked);

  // Every commit that it shows lies before this.
  Lsn lsn() const { return lsn_; }
  // 0 for a standby.
  Timeline timeline() const { return timeline_; }
  // A condition on `_xid` for transactions that it does not show, though their commits may be in the WAL.
  std::string hides_sql() const { return hides_sql_; }

  // Gives the rows of a table or partition as those of an initial load, with the values that `layout` and the
  // row filter need.
  void read(const Table& table, const Layout& layout, const TableFilter& filter, const Take& take);
  // Has the current segment archived, if the role may.
  void switch_wal();

 private:
  void attempt(const std::string& sql);

  Connection connection_;
  Lsn lsn_;
  Timeline timeline_ = 0;
  std::string hides_sql_;
};

}  // namespace walsift
