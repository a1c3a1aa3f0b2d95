// The choice of large values that an export keeps.
#pragma once

#include <optional>
#include <unordered_map>

#include <unordered_set>
#include "rows/filter/predicate.h"
#include "rows/filter/table_filter.h"
#include "rows/row_reader.h"
#include "rows/values/value_choice.h"
#include "sink/export/design_ties.h"
#include "sink/export/sealing.h"

namespace walsift {

// The large values that an export's `--table` entries ask for.
class ChosenValues final : public ValueChoice {
 public:
  ChosenValues(TableFilter filter, std::string export_id)
      : filter_(std::move(filter)), export_id_(std::move(export_id)) {}

  // The large values of tables with hashes are sealed. The decoder runs ahead of the sink, which alone
  // follows designs through renames, so all tables count as such but those that `spare` names.
  void seal_for(std::shared_ptr<const Designs> designs);
  void spare(const Table& root, const DesignTies& ties);

  TableUse use_of(const Table& table) override;
  bool passes(const ChangeBatch& batch, const Change& change) override;

  Buffer seal(Bytes value) override { return seal_value(key(), value); }
  bool open(Bytes sealed, std::span<std::uint8_t> value) override { return open_value(key(), sealed, value); }

  // Why the key could not be saved, so that the sealed values are lost with this run.
  const std::string& key_failure() const { return key_failure_; }

 private:
  const SealingKey& key();
  bool may_be_hashed(const Table& table);
  bool may_copy_secrets(const Table& table) const;

  TableFilter filter_;
  std::string export_id_;
  std::unordered_map<Oid, std::shared_ptr<const Predicate>> predicates_;  // of the versions last asked about
  std::shared_ptr<const Designs> hashing_;                                // null if no design has a hash
  std::unordered_set<Oid> spared_;
  RowReader reader_;
  RowContext context_;
  std::optional<SealingKey> key_;
  std::string key_failure_;
};

}  // namespace walsift
