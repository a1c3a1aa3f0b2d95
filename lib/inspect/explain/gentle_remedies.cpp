#include "inspect/explain/gentle_remedies.h"

#include <array>
#include <span>

#include "inspect/explain/clues.h"

namespace walsift {
namespace {

struct GentleRemedy {
  std::string_view pattern;
  const char* text;
};

constexpr const char* kSameTypes =
    "Give the subscriber's columns the publisher's types, or set binary = false on the subscription.";
constexpr const char* kRaisePrepared = "Raise max_prepared_transactions on the subscriber, and restart it.";

constexpr auto kSetupRemedies = std::to_array<GentleRemedy>({
    {"target relation \"{}\" does not exist", "Create that table on the subscriber: DDL is not replicated."},
    {"as logical replication target",
     "Make that a plain table on the subscriber or, from 13 on, a partitioned one."},
    {"is missing {}replicated column",
     "Add the publisher's columns to the subscriber's table: DDL is not replicated."},
    {"invalid input value for enum", "Add that label to the subscriber's type: DDL is not replicated."},
    {"incorrect binary data format", kSameTypes},
    {"insufficient data left in message", kSameTypes},
    {"has neither REPLICA IDENTITY index nor PRIMARY KEY",
     "Give the subscriber's table the publisher's key."},
    {"publisher did not send replica identity column",
     "Give the subscriber's table the same key or replica identity as the publisher's."},
    {"incompatible generated column",
     "Make that column an ordinary one on the subscriber: ALTER ... DROP EXPRESSION."},
    {"permission denied",
     "Grant what the message names: the subscription's owner writes on the subscriber, and its connection's "
     "user reads on the publisher."},
    {"cannot SET ROLE to", "Grant the table's owner to the subscription's owner, or set run_as_owner."},
    {"row-level security", "Let a role that bypasses row security own the subscription."},
    {"prepared transactions are disabled", kRaisePrepared},
    {"maximum number of prepared transactions", kRaisePrepared},
    {"all replication slots are in use",
     "Raise max_replication_slots on the publisher, or drop unused slots. Each copy of a table needs one for "
     "itself."},
    {"could not find free replication state",
     "Raise max_replication_slots (from 18 on, max_active_replication_origins) on the subscriber, and "
     "restart it."},
});

constexpr const char* kFreeSpace = "Free space on that server's disk, but remove nothing from pg_wal.";
constexpr const char* kMendStorage = "Mend that server's storage, or the file that the message names.";

constexpr auto kHindranceRemedies = std::to_array<GentleRemedy>({
    {"due to lock timeout",
     "End the transaction that holds the lock, or set lock_timeout = 0 for the role that replicates."},
    {"due to statement timeout",
     "Set statement_timeout = 0 for the role that replicates, on the server that says so."},
    {"due to transaction timeout",
     "Set transaction_timeout = 0 for the role that replicates, on the server that says so."},
    {"due to user request", "Find out what cancels it."},
    {"deadlock detected", "If it repeats, keep other writers off those rows for a while."},
    {"No space left on device", kFreeSpace},
    {"Disk quota exceeded", kFreeSpace},
    {"temporary file size exceeds", "Raise temp_file_limit."},
    {"out of shared memory", "Raise the setting that the log's hint names, and restart that server."},
    {"out of memory", "Free memory on that server."},
    {"Too many open files", "Raise the limit on open files for that server."},
    {"Input/output error", kMendStorage},
    {"Read-only file system", kMendStorage},
    {"invalid page in block", kMendStorage},
    {"database is not accepting commands", "Vacuum the database that the message names."},
});

const char* remedy_among(std::span<const GentleRemedy> remedies, std::string_view message) {
  for (const GentleRemedy& remedy : remedies) {
    if (find_pattern(remedy.pattern, message)) return remedy.text;
  }
  return nullptr;
}

}  // namespace

const char* setup_remedy(std::string_view message) { return remedy_among(kSetupRemedies, message); }

const char* hindrance_remedy(std::string_view message) { return remedy_among(kHindranceRemedies, message); }

}  // namespace walsift
