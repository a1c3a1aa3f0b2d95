#include "inspect/dump/statistics.h"

#include <fmt/core.h>

#include <algorithm>

#include "pg/version/dialect.h"

namespace walsift {
namespace {

using Columns = std::array<std::uint64_t, 4>;

Columns columns_of(const Volume& volume) {
  return {volume.records, volume.bytes - volume.image_bytes, volume.image_bytes, volume.bytes};
}

double percent(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

void print_heading(const std::array<std::string_view, 5>& titles, std::string_view share, Buffer& out) {
  out.append(fmt::format("{:27}", titles[0]));
  for (const std::string_view title : std::span(titles).subspan(1)) {
    out.append(fmt::format(" {:>20} {:>8}", title, share));
  }
  out.append('\n');
}

void print_row(std::string_view name, const Columns& row, const Columns& total, Buffer& out) {
  out.append(fmt::format("{:27}", name));
  for (std::size_t i = 0; i < row.size(); ++i) {
    out.append(fmt::format(" {:20} ({:6.2f})", row[i], percent(row[i], total[i])));
  }
  out.append('\n');
}

void print_total(const Columns& total, Buffer& out) {
  const auto share = [&](std::size_t column) {
    return fmt::format("[{:.2f}%]", percent(total[column], total[3]));
  };
  out.append(fmt::format("{0:>48}{0:>30}{0:>30}{0:>30}\n", "--------"));
  out.append(fmt::format("{:27} {:20} {:9}{:20} {:9}{:20} {:9}{:20} [100%]\n", "Total", total[0], "",
                         total[1], share(1), total[2], share(2), total[3]));
}

}  // namespace

void Statistics::add(const Statistics& other) {
  by_rmgr_.resize(std::max(by_rmgr_.size(), other.by_rmgr_.size()));
  for (std::size_t id = 0; id < other.by_rmgr_.size(); ++id) {
    for (std::size_t type = 0; type < 16; ++type) by_rmgr_[id][type] += other.by_rmgr_[id][type];
  }
}

std::vector<Statistics::Row> Statistics::rows(const Major& major, Detail detail) const {
  std::vector<Row> rows;
  for (std::size_t id = 0; id < by_rmgr_.size(); ++id) {
    const auto rmgr = static_cast<Rmgr>(id);
    Volume sum;
    for (std::size_t type = 0; type < 16; ++type) {
      const Volume& volume = by_rmgr_[id][type];
      sum += volume;
      if (detail == Detail::kRecordType && volume.records > 0) {
        const auto info = static_cast<std::uint8_t>(type << 4);
        rows.push_back({rmgr_name(rmgr), record_type_name(major, rmgr, info), volume});
      }
    }
    if (detail == Detail::kRmgr && (id < kBuiltinRmgrs || sum.records > 0)) {
      rows.push_back({rmgr_name(rmgr), {}, sum});
    }
  }
  return rows;
}

void Statistics::print_text(const Major& major, Detail detail, Lsn start, Lsn end, Buffer& out) const {
  const std::vector<Row> table = rows(major, detail);
  Volume total;
  for (const Row& row : table) total += row.volume;
  if (const Dialect& dialect = dialect_of(major); dialect.titles_stats) {
    if (total.records == 0) return;
    out.append(
        fmt::format("WAL statistics between {} and {}:\n", dialect.lsn_text(start), dialect.lsn_text(end)));
  }
  print_heading({"Type", "N", "Record size", "FPI size", "Combined size"}, "(%)", out);
  print_heading({"----", "-", "-----------", "--------", "-------------"}, "---", out);
  for (const Row& row : table) {
    const std::string name = fmt::format("{}{}{}", row.rmgr, row.type.empty() ? "" : "/", row.type);
    print_row(name, columns_of(row.volume), columns_of(total), out);
  }
  print_total(columns_of(total), out);
}

void Statistics::print_json(const Major& major, Detail detail, Buffer& out) const {
  for (const Row& row : rows(major, detail)) {
    out.append(fmt::format(R"({{"rmgr":"{}",)", row.rmgr));
    if (!row.type.empty()) out.append(fmt::format(R"("type":"{}",)", row.type));
    out.append(fmt::format(R"("records":{},"size":{},"image_size":{}}})", row.volume.records,
                           row.volume.bytes, row.volume.image_bytes));
    out.append('\n');
  }
}

}  // namespace walsift
