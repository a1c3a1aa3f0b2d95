#pragma once

#include "clickhouse/client.h"
#include "clickhouse/target.h"

namespace walsift {

// How much of an export a database has. It may have more, but only work that can be done again.
struct Bookmark {
  std::uint64_t entry = 0;        // this one and all before it are done
  std::uint32_t statement = 0;    // so many statements of the next one are done too
  std::uint32_t fingerprint = 0;  // of those statements, or else of `entry`
  Lsn lsn;                        // of `entry`, for people

  bool operator==(const Bookmark&) const = default;
};

// The table `_walsift_ledger`, with a row for each export that was loaded into its database.
class Ledger {
 public:
  Ledger(Client& client, const Target& target) : client_(client), target_(target) {}

  // Makes the database and the table, if they are missing.
  void prepare();
  Bookmark read(const std::string& export_id);
  void write(const std::string& export_id, const Bookmark& bookmark);

 private:
  Client& client_;
  const Target& target_;
};

}  // namespace walsift
