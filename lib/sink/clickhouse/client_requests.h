// A request of Client's and its answer, for the files of that class.
#pragma once

#include <curl/curl.h>

#include <exception>

#include "sink/clickhouse/client.h"

namespace walsift {

struct Client::Request {
  Bytes body;
  std::string sql;   // if the body is rows, which are compressed
  std::string mark;  // for system.query_log
  bool is_bare = false;
  std::function<void(Bytes)> take;  // gets the answer piece by piece
};

struct Client::Response {
  const Client* client = nullptr;
  const Request* request = nullptr;
  std::exception_ptr failure;  // of `take`
  CURLcode result = CURLE_OK;
  long status = 0;
  std::string body;
};

// Never the same twice.
std::string unique_mark(const std::string& query_id);

}  // namespace walsift
