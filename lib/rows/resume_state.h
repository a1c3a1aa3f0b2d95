// What a run saves for the next one, and its stored form.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "catalog/catalog.h"
#include "rows/coverage.h"
#include "rows/decode.h"

namespace walsift {

// What ResumePoint::state holds besides the catalog.
struct ResumeFacts {
  Coverage coverage;
  FullXid near_xid{};  // gives the epoch
  std::set<Oid> empty_tables;

  bool operator==(const ResumeFacts&) const = default;
};

struct ResumeState {
  ResumeFacts facts;
  // Left out while it is in doubt, so that the next run starts from the source.
  std::optional<Catalog> catalog;
};

std::string encode_resume_state(const ResumeFacts& facts, const Catalog* catalog);
// `loaded_at` is as in DecodeOptions.
ResumeState decode_resume_state(std::string_view text, const std::map<Oid, Lsn>& loaded_at);

// The point from which a run goes on that also follows `tables`.
ResumePoint with_added_tables(ResumePoint point, const std::map<Oid, Lsn>& loaded_at,
                              const std::set<Oid>& tables);

}  // namespace walsift
