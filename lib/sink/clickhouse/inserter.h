// Inserts an export's batches.
#pragma once

#include <deque>
#include <span>

#include "sink/clickhouse/client.h"
#include "sink/clickhouse/target.h"
#include "sink/export/folder.h"
#include "sink/export/manifest.h"

namespace walsift {

// A batch's file is missing, or is not what its entry says. A merge may have replaced it since.
class BatchMismatch : public Error {
 public:
  BatchMismatch(const Error& error, const Entry& entry, bool is_spoilt)
      : Error(error), number_(entry.number), recent_(entry.batch()->recent), is_spoilt_(is_spoilt) {}

  std::uint64_t number() const { return number_; }
  bool is_spoilt() const { return is_spoilt_; }  // else it could not be read

  bool is_outdated_by(const Manifest& manifest) const {
    const Entry* const entry = manifest.find(number_);
    if (recent_.empty() || entry == nullptr) return !recent_.empty() && manifest.has_merged;
    return !entry->is_recent() || entry->batch()->recent != recent_;
  }

 private:
  std::uint64_t number_;
  std::string recent_;
  bool is_spoilt_;
};

// Sends batches over a few connections at once. Small batches of one table share a request, and so a part.
class Inserter {
 public:
  Inserter(const ConnectionOptions& connection, const Target& target, const Folder& folder);

  // Returns once nothing that an earlier run began for this export is still running.
  void take_over(const std::string& export_id);
  // `batches` have no step between them, so their order does not matter. Each has its INSERT in `statements`,
  // or nothing if it is not to be sent.
  void insert(std::span<const Entry> batches, std::span<const std::string> statements);

 private:
  struct Request {
    std::string statement;
    std::vector<const Entry*> batches;
    std::uint64_t rows = 0, bytes = 0;
  };

  static std::vector<Request> group(std::span<const Entry> batches, std::span<const std::string> statements);
  void send(Client& client, const Request& request) const;
  void read_batch(const Entry& entry, std::span<std::uint8_t> into) const;

  const Target& target_;
  const Folder& folder_;
  std::deque<Client> clients_;
};

}  // namespace walsift
