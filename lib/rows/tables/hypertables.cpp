#include "rows/tables/hypertables.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "catalog/timescale.h"

namespace walsift {
namespace {

// The chunks and the tables of batches that there are.
struct TimescaleTables {
  explicit TimescaleTables(const Schema& schema) {
    for (const KnownTable& known : schema.all()) {
      if (known.table->holds_batches) batches.push_back(known.table);
      if (!is_chunk(*known.table)) continue;
      chunks_by_batches[known.table->name + "_compressed"].push_back(known.table);
      std::shared_ptr<const Table>& sample = samples[known.table->parent->oid];
      if (!sample || known.selected) sample = known.table;
    }
  }

  // A chunk of each hypertable to which they may belong.
  TablePointers owners_of(const Table& table) const {
    if (const auto named = chunks_by_batches.find(table.name); named != chunks_by_batches.end())
      return named->second;
    TablePointers owners;
    for (const auto& [hypertable, chunk] : samples) {
      if (may_hold_batches_of(table, *chunk)) owners.push_back(chunk);
    }
    return owners;
  }

  TablePointers batches;
  std::map<std::string, TablePointers> chunks_by_batches;  // by the name that a recent release gives these
  std::map<Oid, std::shared_ptr<const Table>>
      samples;  // a chunk of each hypertable, if possible a selected one
};

}  // namespace

TablePointers compressed_hypertables(const Schema& schema) {
  const TimescaleTables tables(schema);
  std::map<Oid, std::shared_ptr<const Table>> found;
  for (const auto& batches : tables.batches) {
    for (const auto& chunk : tables.owners_of(*batches)) {
      if (schema.find(chunk->oid)->selected) found[chunk->parent->oid] = chunk->parent;
    }
  }
  TablePointers hypertables;
  hypertables.reserve(found.size());
  for (const auto& [oid, hypertable] : found) hypertables.push_back(hypertable);
  return hypertables;
}

Notice compressed_rows_gap(const Table& hypertable) {
  return {
      .reason = fmt::format("{} has chunks that TimescaleDB has compressed, and their rows are missing",
                            hypertable.qualified_name()),
      .remedy = worded("Use a backup from after decompress_chunk(), or leave the table out with <table>.")};
}

// A table's first file has the number of its oid.
bool may_be_compressed(const Schema& schema, const Table& chunk) {
  const auto* const relation = schema.catalog().find<ClassRow>(chunk.oid);
  if (relation == nullptr || relation->file_number == chunk.oid) return false;
  const TimescaleTables tables(schema);
  return std::ranges::any_of(tables.batches, [&](const auto& batches) {
    return tables.chunks_by_batches.contains(batches->name) ? is_named_after(*batches, chunk)
                                                            : may_hold_batches_of(*batches, chunk);
  });
}

void CompressionWatch::hide(const Table& chunk) {
  if (hidden_.insert(chunk.parent->oid).second) newly_hidden_.push_back(chunk.parent);
}

void CompressionWatch::note_changed_batches(const Schema& schema, const Table& batches) {
  if (!changed_.insert(batches.oid).second) return;
  for (const auto& chunk : TimescaleTables(schema).owners_of(batches)) hide(*chunk);
}

// If it cannot get the lock for a truncation, compression may delete the rows. A user's deletes look the
// same.
void CompressionWatch::note_chunk_delete(const Table& chunk) {
  if (std::ranges::any_of(filled_,
                          [&](const auto& each) { return may_hold_batches_of(*each.second, chunk); }))
    hide(chunk);
}

bool CompressionWatch::note_truncation(const Table& chunk) {
  const auto found = std::ranges::find_if(
      filled_, [&](const auto& each) { return may_hold_batches_of(*each.second, chunk); });
  if (found == filled_.end()) return is_hidden(chunk);
  filled_.erase(found);
  return true;
}

void CompressionWatch::note_transition(const TableTransition& transition) {
  const std::shared_ptr<const Table>& before = transition.before.table;
  const std::shared_ptr<const Table>& after = transition.after.table;
  if (!before && is_chunk(*after)) made_chunks_.push_back(after);
  if (after) return;
  if (before->holds_batches) dropped_batches_.push_back(before);
  if (is_chunk(*before)) dropped_chunks_.push_back(before);
}

void CompressionWatch::finish(const Schema& schema) {
  // merge_chunks() and split_chunk() move rows between chunks as VACUUM FULL moves them within one.
  for (const TablePointers* const chunks : {&made_chunks_, &dropped_chunks_}) {
    for (const auto& chunk : *chunks) {
      if (rewritten_.contains(chunk->parent->oid)) hide(*chunk);
    }
  }
  // Rows were inserted as batches.
  for (const auto& [oid, batches] : filled_) note_changed_batches(schema, *batches);
  // Batches that go without their chunk were decompressed, or discarded.
  for (const auto& batches : dropped_batches_) {
    const auto chunk = std::ranges::find_if(dropped_chunks_, [&](const auto& each) {
      return is_named_after(*batches, *each) || may_hold_batches_of(*batches, *each);
    });
    if (chunk == dropped_chunks_.end() || fills_a_chunk_) {
      note_changed_batches(schema, *batches);
    } else {
      dropped_chunks_.erase(chunk);
    }
  }
}

}  // namespace walsift
