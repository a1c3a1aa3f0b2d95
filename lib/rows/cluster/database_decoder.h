// One of several databases behind one reader: its pipeline, and all that this does not share with the others.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "catalog/cluster/cluster_history.h"
#include "rows/cluster/batch_merger.h"
#include "rows/pipeline.h"

namespace walsift {

// All of these outlive the decoders.
struct ClusterContext {
  const WalSource& wal;
  const DecodeOptions& options;
  Sources& sources;
  BatchMerger& merger;
  DecodeSummary& summary;
};

struct DatabaseStart {
  StartPoint records;  // the first that it is fed
  Lsn next;            // the first commit that it gives out
  FullXid near_xid{};
  std::size_t memory = 0;
};

class DatabaseDecoder final : ChangeSink {
 public:
  DatabaseDecoder(const ClusterContext& context, const DatabaseLife& life, const DatabaseStart& start);

  // Comes before all else. Without a catalog, the database's first commit is a gap.
  void set_catalog(std::optional<RolledCatalog> rolled);
  // In place of that, for an initial load.
  void prepare_load();
  // Whether it had better wait for the WAL up to its snapshot, and why.
  std::optional<std::string> awaits_snapshot();
  void describe_start(DecodeStart& start);
  // For one that has missed the initial load: gives a gap if it has selected tables.
  void declare_unloaded();

  // Passes over the records before `position`. What they commit is with the merger when it returns.
  [[nodiscard]] std::optional<Need> feed(const std::shared_ptr<const RecordChunk>& records);
  // Once it has been fed the records before its start.
  [[nodiscard]] std::optional<Need> load();
  // The next scan starts at `position`. False if the need cannot be met.
  bool meet(const Need& need);
  bool can_meet(const Need& need) { return pipeline_ && pipeline_->can_meet(need); }
  // Lets the WAL go that no later scan needs.
  void rest();
  // Gives out the whole transactions that it holds. False if a part of one has left.
  bool abandon();

  Lsn position() const { return pipeline_ ? pipeline_->position() : kMaxLsn; }
  Lsn next() const { return pipeline_ ? pipeline_->next() : start_.next; }
  const DatabaseLife& life() const { return life_; }
  const std::string& name() const { return *name_; }
  void rename(const std::string& name) { name_ = std::make_shared<const std::string>(name); }
  // Adds its counts to the run's. Throws if its initial load was cut short.
  void report();

 private:
  void consume(std::shared_ptr<const ChangeBatch> batch) override { context_.merger.add(name_, batch); }
  bool misses_unknowns(const ChangeBatch& batch, const Change& change) override {
    return context_.merger.sink().misses_unknowns(batch, change);
  }
  void open_pipeline(RolledCatalog rolled, bool loads_rows);
  std::optional<Need> step(const std::function<std::optional<Need>(Pipeline&)>& work);
  void catch_up_with_templates();
  void declare_gap(const RecordChunk& records);
  void give_gap(const Commit& commit, const std::string& reason, const std::string& remedy);
  std::string subject() const;

  const ClusterContext context_;
  const DatabaseLife& life_;
  const DatabaseStart start_;
  std::shared_ptr<const std::string> name_;
  DecodeOptions options_;
  WalSource wal_;
  ArchiveMap map_;
  Sources sources_;
  DecodeSummary summary_;
  std::optional<std::string> passing_doubt_;  // that the WAL up to its snapshot will settle
  std::optional<Pipeline> pipeline_;
};

}  // namespace walsift
