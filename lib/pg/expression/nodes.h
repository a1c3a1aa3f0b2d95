// What the nodes of a stored expression say by themselves: their types, their casts and their constants.
#pragma once

#include <optional>

#include "pg/expression/node_tree.h"

namespace walsift {

inline constexpr Oid kBoolOid{16}, kInt4Oid{23}, kUnknownOid{705}, kIntervalOid{1186}, kNumericOid{1700},
    kRecordOid{2249}, kJsonbOid{3802};

struct ResultType {
  Oid oid{};
  std::int32_t typmod = -1;

  bool operator==(const ResultType&) const = default;
};

ResultType result_type(const NodeTree& node);

// How a call, a cast or a row was written (CoercionForm).
enum class WrittenAs : std::uint8_t { kCall, kCast, kNothing, kKeywords };
WrittenAs written_as(const NodeTree& format);

// One conversion. A cast in SQL may become several, of which all but the last are implicit.
struct CastStep {
  const NodeTree* operand = nullptr;
  bool implicit = false;
  Oid function{};  // that does it, if one does
  // It raises an error for a value that is too long, which the same cast would cut if it were written out.
  bool checks_length = false;
};

// Nothing for a node that is no cast.
std::optional<CastStep> cast_step(const NodeTree& node);

// The bytes of a constant that is not null: a varlena's without its header, a C string's without its end.
std::string constant_bytes(const NodeTree& constant);
// Of a boolean or an integer constant that the parser itself made.
std::int32_t constant_number(const NodeTree& constant);

}  // namespace walsift
