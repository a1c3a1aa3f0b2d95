// Reads the commits that an export has and a new timeline lacks.
#pragma once

#include <set>

#include "catalog/catalog.h"
#include "sink/export/chosen_values.h"
#include "sink/export/export_sink.h"
#include "sink/export/first_images.h"

namespace walsift {

class AbandonedCommits {
 public:
  // Gets each batch of the commits, and the changes that undo it. A null batch is the end, after which the
  // large values of the others are gone.
  using Take = std::function<void(const ChangeBatch*, const std::shared_ptr<ChangeBatch>& undone)>;

  // Finds the export's state at the fork.
  AbandonedCommits(Archive& archive, const ExportSink::Context& context, Lsn fork);

  const TableFilter& filter() const { return filter_; }
  const ResumePoint& point() const { return point_; }
  // Null while it is in doubt.
  const Catalog* catalog() const { return catalog_ ? &*catalog_ : nullptr; }
  // The selected tables that are no partitions, at the fork.
  const std::map<Oid, std::shared_ptr<const Table>>& roots() const { return roots_; }

  // Which large values the export keeps, and which of them sealed.
  std::shared_ptr<ChosenValues> chosen_values() const;

  void read(FirstImages& images, const Take& take);
  // For after an error of `read`, as the backup may be of the new timeline. False if there was none.
  bool do_without_backup();

 private:
  std::optional<ResumePoint> point_from(const SourceOptions& source, Timeline timeline);
  void find_point();
  void find_roots();
  std::set<Oid> named_at(const ResumePoint& point);

  Archive& archive_;
  const ExportSink::Context& context_;
  const Lsn fork_;
  const TableFilter filter_;
  DecodeOptions options_;  // from the export's position, on its timeline
  ResumePoint point_;
  std::optional<Catalog> catalog_;
  std::map<Oid, std::shared_ptr<const Table>> roots_;
};

}  // namespace walsift
