#include "inspect/top/top_print.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"
#include "inspect/common/fields_json.h"
#include "pg/time.h"

namespace walsift {
namespace {

constexpr std::uint64_t kBarWidth = 48;

double percent(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string row_text(const Volume& volume, const Volume& total) {
  return fmt::format("{:>10} {:5.1f}% {:6.0f}% {:>13}  ", size_text(volume.bytes),
                     percent(volume.bytes, total.bytes), percent(volume.image_bytes, volume.bytes),
                     count_text(volume.records));
}

void print_rows(const TopReport& report, std::string_view by, const Palette& palette, Buffer& out) {
  palette.append(out, Color::kBold,
                 fmt::format("{:>10} {:>6} {:>7} {:>13}  {}", "size", "share", "images", "records", by));
  out.append('\n');
  for (const TopRow& row : report.rows) {
    out.append(row_text(row.volume, report.total));
    append_printable(out, row.database.empty() ? row.name : row.database + "." + row.name);
    out.append('\n');
  }
  if (report.others.bytes == 0) return;
  palette.append(out, Color::kDim, row_text(report.others, report.total) + "(all others)");
  out.append('\n');
}

// Anything at all gets one character.
void print_bar(const Volume& volume, std::uint64_t longest, const Palette& palette, Buffer& out) {
  const std::uint64_t width = (volume.bytes * kBarWidth + longest - 1) / longest;
  const std::uint64_t images = (volume.image_bytes * width + volume.bytes / 2) / volume.bytes;
  out.append("  ");
  palette.append(out, Color::kBlue, std::string(width - images, '#'));
  palette.append(out, Color::kYellow, std::string(images, '+'));
}

void print_chart(const TopChart& chart, const Palette& palette, Buffer& out) {
  constexpr std::size_t kUpToSeconds = 19;
  std::uint64_t longest = 0;
  for (const TopChart::Period& period : chart.periods()) longest = std::max(longest, period.volume.bytes);
  out.append('\n');
  palette.append(out, Color::kBold,
                 fmt::format("{:19} {:>10}  # records, + page images", "from (UTC)", "size"));
  out.append('\n');
  for (const TopChart::Period& period : chart.periods()) {
    out.append(fmt::format("{} {:>10}", timestamp_text(period.start).substr(0, kUpToSeconds),
                           size_text(period.volume.bytes)));
    if (period.volume.bytes > 0) print_bar(period.volume, longest, palette, out);
    out.append('\n');
  }
}

void add_volume(const Volume& volume, Fields& out) {
  out.add("records", volume.records);
  out.add("size", volume.bytes);
  out.add("image_size", volume.image_bytes);
}

}  // namespace

void print_top_text(const TopReport& report, std::string_view by, const Palette& palette, Buffer& out) {
  const Volume& total = report.total;
  if (total.records == 0) return out.append("The range holds no records.\n");
  out.append(fmt::format("{} in {} from {} to {}; {:.0f}% is page images.\n\n", size_text(total.bytes),
                         count_text(total.records, "record"), report.start.text(), report.end.text(),
                         percent(total.image_bytes, total.bytes)));
  print_rows(report, by, palette, out);
  if (!report.chart.periods().empty()) print_chart(report.chart, palette, out);
}

void print_top_json(const TopReport& report, std::string_view by, Buffer& out) {
  Fields fields;
  fields.add("by", by);
  fields.add("start", report.start);
  fields.add("end", report.end);
  fields.add_object("total", [&] { add_volume(report.total, fields); });
  fields.add_objects("rows", report.rows, [&](const TopRow& row) {
    if (!row.database.empty()) fields.add("database", std::string_view(row.database));
    fields.add("name", std::string_view(row.name));
    add_volume(row.volume, fields);
  });
  fields.add_object("others", [&] { add_volume(report.others, fields); });
  fields.add("period_seconds", report.chart.period_seconds());
  fields.add_objects("periods", report.chart.periods(), [&](const TopChart::Period& period) {
    fields.add("start", RecordField::Time{period.start});
    add_volume(period.volume, fields);
  });
  out.append('{');
  print_json_members(fields, out);
  out.append("}\n");
}

}  // namespace walsift
