// The changes that sinks are given, in batches.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/arena.h"
#include "catalog/ddl_action.h"
#include "catalog/table.h"
#include "pg/ids.h"

namespace walsift {

enum class Op : std::uint8_t { kInsert, kUpdate, kDelete, kTruncate, kReload, kDdl, kGap };

std::string_view op_name(Op op);

// For an initial load: xid and time are zero, and `lsn` is the last byte before the first change.
struct Commit {
  Xid xid{};
  Lsn lsn;
  Timestamp time = 0;
  const std::string* database = nullptr;  // its name at that moment, in a run that spans databases
};

// From pg_logical_emit_message(). One that needs no commit has a Commit of its own, with no xid.
struct Message {
  std::string prefix, content;
  std::shared_ptr<const Encoding> encoding;  // of the prefix, and of a content that is text
};

// The details of a kDdl or kGap change.
struct Notice {
  DdlAction action{};
  std::shared_ptr<const Table> before;  // null for kCreate
  std::shared_ptr<const Table> after;   // null for kDrop
  // Whether the selection covers that version: a new name or parent can bring a table in.
  bool selected_before = false;
  bool selected_after = false;
  bool known_empty = false;        // it was made in the WAL that was read, and has had no row
  std::string reason, remedy;      // of a gap
  std::optional<Message> message;  // see DecodeOptions::tells_messages
};

class LoggedValue;

// An out-of-line value of a change, as its TOAST chunks hold it. Most are left in the log until they are
// read.
struct ToastValue {
  Oid relation{};
  Oid id{};
  Bytes stored;  // unless it is logged
  std::shared_ptr<const LoggedValue> logged;
};

// One committed change. Its pointers live as long as its batch.
struct Change {
  Op op{};
  bool has_unknown = false;  // some value of an image is unknown
  std::uint16_t index = 0;   // of the tuple within its record
  Commit commit;
  Lsn lsn;
  const Table* table = nullptr;  // null for a gap that concerns no one table
  Tid old_tid, new_tid;
  Bytes before, after;  // tuples, for RowReader; empty if the op has no such image or the WAL lacks it
  std::uint32_t first_toast = 0, toast_count = 0;  // in the batch's `toast_values`
  const Notice* notice = nullptr;

  const Message* message() const {
    return notice != nullptr && notice->message ? &*notice->message : nullptr;
  }
  bool has_before() const { return op == Op::kUpdate || op == Op::kDelete; }
  bool has_after() const { return op == Op::kInsert || op == Op::kUpdate || op == Op::kReload; }
};

struct PendingChange;

// Rows that differ from the change before them only in their places and tuples, and are still as redo left
// them. One statement often writes thousands.
struct Sequels {
  std::size_t head = 0;  // the place of that change in the batch, counting all sequels before it
  const PendingChange* rows = nullptr;
  std::size_t count = 0;
};

// About a megabyte of changes in commit order. A transaction may span batches.
struct ChangeBatch {
  std::vector<Change> changes;
  // Only for a sink that `takes_sequels`. They are not among `changes`; see ChangeWalker.
  std::vector<Sequels> sequels;
  std::size_t sequel_count = 0;
  std::vector<ToastValue> toast_values;
  Arena bytes;
  std::size_t large_bytes = 0;  // what `toast_values` come to once they are read and inflated
  std::vector<std::shared_ptr<const void>> owned;  // the tables and notices that `changes` point to
  Timestamp loaded_as_of = 0;  // of an initial load: no row is newer, and no later commit is older

  std::size_t size() const { return changes.size() + sequel_count; }
};

}  // namespace walsift
