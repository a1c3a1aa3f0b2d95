// Turns the source's rows into the cells that an export would write, and hashes those.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "rows/slice_jobs.h"
#include "sink/columnar/converter.h"
#include "sink/compare/row_hash.h"

namespace walsift {

// A table as the export lays it out. Its blocks always have `_unknown`, so that such a value stops nothing.
struct ComparedLayout {
  ComparedLayout(Oid oid, const Layout& exported);

  Layout layout;
  std::vector<Field> fields;  // all that its table has
  HashedColumns hashed;
  std::shared_ptr<const Destination> destination;
};

// Rows of one table.
struct HashedRows {
  const ComparedLayout* of = nullptr;
  Block block;
  std::vector<std::uint64_t> ids, hashes;

  std::uint64_t number(Meta column, std::size_t row) const;
  void set_number(Meta column, std::size_t row, std::uint64_t value);
  bool is_marker(std::size_t row) const;
  bool has_unknown(std::size_t row) const;
  // `rows` ascend.
  void append(const HashedRows& from, std::span<const std::size_t> rows);
};

class RowHasher {
 public:
  // The layout of a table, by the oid of its root; null to pass over its rows.
  using Find = std::function<const ComparedLayout*(Oid)>;
  // Called in order, on the caller's thread.
  using Take = std::function<void(const HashedRows&)>;

  RowHasher(const TableFilter& filter, ThreadPool& pool, std::size_t memory, Find find, Take take)
      : converter_(filter), find_(std::move(find)), take_(std::move(take)), jobs_(pool, memory) {}

  // Passes over changes that are no rows.
  void add(const std::shared_ptr<const ChangeBatch>& batch);
  void finish();

 private:
  using Layouts = std::map<Oid, const ComparedLayout*>;

  std::shared_ptr<const Plan> plan_of(const ChangeBatch& batch, const Table& table, Layouts& used);
  void take_next();

  Converter converter_;
  Find find_;
  Take take_;
  std::unordered_map<Oid, std::shared_ptr<const Plan>> plans_;
  SliceJobs<std::vector<HashedRows>> jobs_;
};

}  // namespace walsift
