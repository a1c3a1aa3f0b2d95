// The choice of large values that an export keeps.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "rows/filter/predicate.h"
#include "rows/filter/table_filter.h"
#include "rows/row_reader.h"
#include "rows/values/value_choice.h"

namespace walsift {

// The large values that an export's `--table` entries ask for.
class ChosenValues final : public ValueChoice {
 public:
  ChosenValues(TableFilter filter, std::string export_id)
      : filter_(std::move(filter)), export_id_(std::move(export_id)) {}

  TableUse use_of(const Table& table) override;
  bool passes(const ChangeBatch& batch, const Change& change) override;

  // AES-256-GCM:  | nonce, 12 bytes | ciphertext | tag, 16 bytes
  Buffer seal(Bytes value) override;
  bool open(Bytes sealed, std::span<std::uint8_t> value) override;

  // Why the key could not be saved, so that the sealed values are lost with this run.
  const std::string& key_failure() const { return key_failure_; }

 private:
  using Key = std::array<std::uint8_t, 32>;

  const Key& key();

  TableFilter filter_;
  std::string export_id_;
  std::unordered_map<Oid, std::shared_ptr<const Predicate>> predicates_;  // of the versions last asked about
  RowReader reader_;
  RowContext context_;
  std::optional<Key> key_;
  std::string key_failure_;
};

}  // namespace walsift
