#include "sink/clickhouse/inserter.h"

#include <fmt/core.h>

#include <atomic>
#include <future>
#include <unordered_map>

#include "base/crc32c.h"

namespace walsift {
namespace {

// Later versions may add connections, but must go on waiting for these.
constexpr std::size_t kConnections = 4;
constexpr std::uint64_t kMaxJoinedBytes = 16 << 20;
constexpr std::uint64_t kMaxJoinedRows = 1'000'000;

}  // namespace

Inserter::Inserter(const ConnectionOptions& connection, const Target& target, const Folder& folder)
    : target_(target), folder_(folder) {
  for (std::size_t i = 0; i < kConnections; ++i) clients_.emplace_back(connection);
}

void Inserter::take_over(const std::string& export_id) {
  for (std::size_t i = 0; i < clients_.size(); ++i) clients_[i].take_over(target_.query_id(export_id, i + 1));
}

std::vector<Inserter::Request> Inserter::group(std::span<const Entry> batches,
                                               std::span<const std::string> statements) {
  std::vector<Request> requests;
  std::unordered_map<Oid, std::size_t> latest;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    if (statements[i].empty()) continue;
    const Entry& entry = batches[i];
    const BatchFile& file = *entry.batch();
    const auto [slot, is_new] = latest.try_emplace(entry.oid);
    if (is_new || requests[slot->second].bytes + file.bytes > kMaxJoinedBytes ||
        requests[slot->second].rows + file.rows > kMaxJoinedRows) {
      slot->second = requests.size();
      requests.push_back({statements[i]});
    }
    Request& request = requests[slot->second];
    request.batches.push_back(&entry);
    request.rows += file.rows;
    request.bytes += file.bytes;
  }
  return requests;
}

void Inserter::insert(std::span<const Entry> batches, std::span<const std::string> statements) {
  const std::vector<Request> requests = group(batches, statements);
  std::atomic<std::size_t> next = 0;
  const auto work = [&](Client& client) {
    try {
      for (std::size_t i = next++; i < requests.size(); i = next++) send(client, requests[i]);
    } catch (...) {
      next = requests.size();
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < std::min(clients_.size(), requests.size()); ++i) {
    others.push_back(std::async(std::launch::async, work, std::ref(clients_[i])));
  }
  work(clients_.front());
  for (std::future<void>& other : others) other.get();
}

void Inserter::send(Client& client, const Request& request) const {
  std::vector<std::uint8_t> body(request.bytes);
  std::span<std::uint8_t> rest = body;
  for (const Entry* entry : request.batches) {
    read_batch(*entry, rest.first(entry->batch()->bytes));
    rest = rest.subspan(entry->batch()->bytes);
  }
  const Entry& first = *request.batches.front();
  try {
    client.insert(request.statement, body, request.rows);
  } catch (Error& error) {
    error.locate(fmt::format("\"{}\"", folder_.batch(first)));
    throw;
  }
}

// ClickHouse accepts a file that was cut short, and stores nothing or a part of it.
void Inserter::read_batch(const Entry& entry, std::span<std::uint8_t> into) const try {
  folder_.publish({&entry, 1});
  const std::string path = folder_.find_batch(entry);
  const auto refuse = [&](const char* cause) {
    const Error error(fmt::format("\"{}\"", path), cause,
                      "Restore the file from a copy, or export into a new folder.");
    return BatchMismatch(error, entry, /*is_spoilt=*/true);
  };
  if (!path_exists(path)) throw refuse("the batch is missing");
  const File file = File::open(path);
  if (file.size() != into.size()) throw refuse("the batch has another size than the manifest says");
  file.read_exactly(0, into);
  if (crc32c(into) != entry.batch()->crc32c) throw refuse("the batch is damaged: its checksum is wrong");
} catch (const BatchMismatch&) {
  throw;
} catch (const Error& error) {
  throw BatchMismatch(error, entry, /*is_spoilt=*/false);
}

}  // namespace walsift
