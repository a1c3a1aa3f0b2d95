#include "rows/filter/published.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/human.h"
#include "base/option_names.h"
#include "catalog/source/snapshot.h"
#include "catalog/table_builder.h"
#include "rows/source/snapshot_source.h"

namespace walsift {
namespace {

const Publication& find_publication(const Snapshot& snapshot, const std::string& name) {
  const std::vector<Publication>& all = snapshot.publications;
  auto found = std::ranges::find(all, name, &Publication::name);
  if (found == all.end()) found = std::ranges::find(all, to_lower(name), &Publication::name);
  if (found != all.end()) return *found;
  std::vector<std::string> names;
  std::ranges::transform(all, std::back_inserter(names), &Publication::name);
  const std::optional<std::string> nearest = nearest_name(name, names);
  throw UsageError(fmt::format("the snapshot has no publication \"{}\"", name),
                   nearest ? fmt::format("Did you mean {}?", *nearest)
                           : "Publications come from `walsift snapshot --dsn`; take a new one.");
}

}  // namespace

Published read_publications(const SourceOptions& source, std::span<const std::string> names) {
  if (names.empty()) return {};
  if (!source.has_snapshot()) {
    throw UsageError(worded("<publication> needs <catalog> or <dsn>"),
                     "Take a snapshot with `walsift snapshot --dsn`.");
  }
  const Snapshot snapshot = load_snapshot(source);
  Published published;
  for (const std::string& name : names) {
    const Publication& publication = published.publications.emplace_back(find_publication(snapshot, name));
    if (publication.entries.empty()) {
      throw UsageError(fmt::format("the publication \"{}\" has no tables", name),
                       "Add some with ALTER PUBLICATION, and take a new snapshot.");
    }
  }
  TableBuilder builder(snapshot.catalog);
  for (const auto& [key, relation] : snapshot.catalog.all<ClassRow>()) {
    if (is_user_table(relation)) published.tables.push_back(builder.table(relation.oid)->table);
  }
  const auto encoding = find_encoding(snapshot.catalog.database.encoding);
  for (const auto& [key, schema] : snapshot.catalog.all<NamespaceRow>())
    published.schemas[schema.oid] = to_utf8(*encoding, schema.name);
  return published;
}

}  // namespace walsift
