// The sink that writes an export.
#pragma once

#include "base/first_failure.h"
#include "sink/export/chosen_values.h"
#include "sink/export/export.h"
#include "sink/export/manifest_writer.h"
#include "sink/export/schema_tracker.h"

namespace walsift {

// Takes the changes of one `decode_changes` into an export. What it has not published when it ends is lost.
class ExportSink : public ChangeSink, public LoadKeeper {
 public:
  struct Context {
    const Archive& archive;
    const ExportOptions& options;
    ThreadPool& pool;
    ManifestWriter& folder;
    ExportObserver& observer;
    ExportStatus status;
    bool is_past_load = false;     // the latest sink is, even if it has had nothing to publish
    std::set<Oid> lasting_tables;  // that were mistaken for scratch tables
    StandIns stand_ins;
  };

  // `settings` are published with the first checkpoint.
  ExportSink(Context& context, std::optional<ExportSettings> settings);

  // Adds what an export needs of the decoder.
  DecodeOptions decode_options();

  const TableChoice& choice() const { return choice_; }
  // Has it halt at the next checkpoint once `is_due` says so, and bring that checkpoint forward.
  void halt_when(std::function<bool()> is_due) { halt_is_due_ = std::move(is_due); }
  // For a sink that follows the WAL, as against one that loads tables.
  void expect_squeezes() { schema_.expect_squeezes(context_.lasting_tables); }

  void begin(const DecodeStart& start) override;
  void consume(std::shared_ptr<const ChangeBatch> batch) override;
  bool takes_sequels() const override { return true; }
  bool save_due() override;
  void prepare_save() override;
  void save(const ResumePoint& point) override;
  bool has_halted() const override { return has_halted_; }
  void idle() override;
  std::optional<std::chrono::steady_clock::time_point> next_deadline() const override;
  void progress(Lsn read, Lsn end) override;
  void load_progress(std::uint64_t done, std::uint64_t total) override;

  std::optional<LoadPoint> saved_load() override;
  bool load_save_due() override { return has_waited(context_.options.load_interval); }
  void save_load(const LoadPoint& point) override { publish(&point.wal, &point); }

 protected:
  void check_source(const DecodeStart& start);
  void publish(const ResumePoint* point, const LoadPoint* load = nullptr);

  TableRegister& tables() { return tables_; }
  SchemaTracker& schema() { return schema_; }
  BatchWriter& writer() { return writer_; }

 private:
  using Clock = std::chrono::steady_clock;

  DecodeStart without_reloaded(DecodeStart start) const;
  Lineage lineage() const { return context_.archive.lineage(context_.options.decode.range.timeline); }
  Clock::time_point due_after(std::chrono::duration<double> interval) const;
  bool has_waited(std::chrono::duration<double> interval) const;
  bool begin_checkpoint();
  void write_checkpoint(const ResumePoint* point, const LoadPoint* load);
  void mark_load(BatchWriter::Staged& staged, const LoadPoint& load);

  Context& context_;
  std::optional<ExportSettings> settings_;
  TableChoice choice_;
  std::shared_ptr<ChosenValues> values_;
  BatchWriter writer_;
  TableRegister tables_;
  SchemaTracker schema_;

  std::function<bool()> halt_is_due_;
  bool has_halted_ = false;
  FirstFailure failure_;
  Timestamp last_commit_ = 0;
  bool unpublished_ = false, idle_ = false;
  bool has_given_notice_ = false;  // of the next checkpoint
  Clock::time_point last_checkpoint_ = Clock::now(), rested_ = last_checkpoint_;
  Clock::duration prepared_for_{};  // in `prepare_save`
};

}  // namespace walsift
