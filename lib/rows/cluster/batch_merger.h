// Joins the batches of several databases into one stream, in which each change names its database.
//
// They must come in the order of their commits. Where databases take turns, a batch may hold a single row, so
// small ones are gathered into batches of the usual size.
#pragma once

#include <memory>
#include <string>

#include "rows/decode.h"

namespace walsift {

class BatchMerger {
 public:
  explicit BatchMerger(ChangeSink& sink) : sink_(sink) {}

  void add(const std::shared_ptr<const std::string>& database,
           const std::shared_ptr<const ChangeBatch>& batch);
  void flush();
  ChangeSink& sink() const { return sink_; }
  bool sink_has_failed() const { return sink_has_failed_; }

 private:
  ChangeSink& sink_;
  std::shared_ptr<ChangeBatch> gathered_;
  bool sink_has_failed_ = false;
};

}  // namespace walsift
