// Says why a server's recovery or replication is stuck.
#pragma once

#include "inspect/explain/verdict.h"
#include "sink/text/print_sink.h"

namespace walsift {

struct SlotStatus {
  ReplicationSlot slot;
  std::uint64_t held_bytes = 0;
  bool archived = false;  // all that it needs, up to the segment that the server is writing
};

struct Explanation {
  Verdict verdict;
  std::optional<DataDirectory> server;
  std::vector<SlotStatus> slots;
  std::string rows;  // of a conflicting transaction, as `rows` prints them
};

struct ExplainOptions {
  std::vector<std::string> log_paths;  // oldest first
  std::string message;                 // pasted, and perhaps wrapped on the way
  std::string data_directory;
  std::optional<Timeline> timeline;  // the one that the server should follow
  SourceOptions source;              // to show the rows of a conflicting transaction
  PrintOptions print;
};

// Holds what a server says, and where it stands, against the archive.
Explanation explain(Archive& archive, const ExplainOptions& options, ThreadPool& pool);

}  // namespace walsift
