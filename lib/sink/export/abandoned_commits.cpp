#include "sink/export/abandoned_commits.h"

#include "catalog/source/snapshot.h"
#include "rows/resume_state.h"
#include "sink/export/saved_choices.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

class PointSink final : public ChangeSink {
 public:
  void consume(std::shared_ptr<const ChangeBatch> /*batch*/) override {}
  void save(const ResumePoint& saved) override { point = saved; }

  std::optional<ResumePoint> point;
};

class UndoingSink final : public ChangeSink {
 public:
  UndoingSink(FirstImages& images, const AbandonedCommits::Take& take) : images_(images), take_(take) {}

  void consume(std::shared_ptr<const ChangeBatch> batch) override { take_(batch.get(), images_.undo(batch)); }
  void save(const ResumePoint& /*point*/) override { take_(nullptr, nullptr); }

 private:
  FirstImages& images_;
  const AbandonedCommits::Take& take_;
};

}  // namespace

AbandonedCommits::AbandonedCommits(Archive& archive, const ExportSink::Context& context, Lsn fork)
    : archive_(archive),
      context_(context),
      fork_(fork),
      filter_(saved_filter(context.options, context.folder.manifest())),
      options_(saved_decode_options(context.options.decode, filter_, context.folder.manifest(),
                                    context.folder.resume_point().value())) {
  options_.range.timeline = context.folder.manifest().position.timeline;
  options_.loaded_at.clear();
  find_point();
  find_roots();
}

// That of a first run which has begun and ended at the fork.
std::optional<ResumePoint> AbandonedCommits::point_from(const SourceOptions& source, Timeline timeline) {
  DecodeOptions options = options_;
  options.source = source;
  options.resume.reset();
  options.range = {.start = fork_, .end = fork_, .timeline = timeline};
  options.saves_position = true;
  PointSink sink;
  decode_changes(archive_, options, context_.pool, sink);
  return sink.point;
}

// The saved catalog is rolled back, which needs no source. The user's sources are for the new timeline.
void AbandonedCommits::find_point() {
  const ResumePoint& saved = options_.resume.value();
  std::optional<ResumePoint> point;
  if (const std::optional<Catalog> catalog = decode_resume_state(*saved.state, {}).catalog) {
    File snapshot = File::temporary();  // the folder must not have the defaults of hashed columns
    snapshot.write(to_bytes(snapshot_to_json(*catalog, CatalogMoment::at(saved.timeline, saved.next))));
    const std::string path = "/proc/self/fd/" + std::to_string(snapshot.descriptor());
    try {
      point = point_from({.snapshot_path = path}, saved.timeline);
    } catch (const Interruption&) {
      throw;
    } catch (const Error&) {
      point.reset();
    }
  }
  if (!point || !decode_resume_state(*point->state, {}).catalog)
    point = point_from(options_.source, context_.options.decode.range.timeline.value());
  point_ = point.value();
  ResumeState state = decode_resume_state(*point_.state, {});
  state.facts.coverage.values_since = fork_;
  catalog_ = std::move(state.catalog);
  point_.state = std::make_shared<const std::string>(encode_resume_state(state.facts, catalog()));
}

// The tables that the entries name there, whichever they hold.
std::set<Oid> AbandonedCommits::named_at(const ResumePoint& point) {
  DecodeOptions options = options_;
  options.selection = TableFilter(filter_.entries()).selection();
  options.resume = point;
  options.resume->witness = {};
  std::set<Oid> named;
  for (const auto& table : find_start(archive_, options, context_.pool).selected)
    named.insert(table->root().oid);
  return named;
}

// An abandoned rename may have brought a table into the selection.
void AbandonedCommits::find_roots() {
  DecodeOptions options = options_;
  options.resume = point_;
  options.range.timeline = context_.options.decode.range.timeline;
  for (std::shared_ptr<const Table> table : find_start(archive_, options, context_.pool).selected) {
    while (table->parent) table = table->parent;
    roots_[table->oid] = table;
  }
  if (filter_.entries().empty()) return;
  try {
    const std::set<Oid> before = named_at(point_), after = named_at(options_.resume.value());
    std::erase_if(
        roots_, [&](const auto& each) { return after.contains(each.first) && !before.contains(each.first); });
  } catch (const Interruption&) {
    throw;
  } catch (const Error&) {
    return;  // without the abandoned WAL, every table that is held is loaded again
  }
}

std::shared_ptr<ChosenValues> AbandonedCommits::chosen_values() const {
  const Manifest& manifest = context_.folder.manifest();
  auto values = std::make_shared<ChosenValues>(filter_, manifest.id);
  values->seal_for(context_.options.mapping.designs);
  for (const auto& [oid, root] : roots_) {
    if (const auto known = manifest.tables.find(oid); known != manifest.tables.end())
      values->spare(*root, known->second.ties);
  }
  return values;
}

// The store has the values that the commits have left alone, and ends as it began.
void AbandonedCommits::read(FirstImages& images, const Take& take) {
  const Manifest& manifest = context_.folder.manifest();
  DecodeOptions options = options_;
  options.resume = point_;
  options.range.end = manifest.position.next;
  options.values = {context_.folder.folder().internal(), chosen_values(), manifest.position.next};
  UndoingSink sink(images, take);
  decode_changes(archive_, options, context_.pool, sink);
}

bool AbandonedCommits::do_without_backup() { return std::exchange(options_.source.backups, {}).given(); }

}  // namespace walsift
