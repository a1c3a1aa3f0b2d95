#include "sink/stream/stream_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/crc32c.h"
#include "base/json_depth.h"
#include "base/option_names.h"
#include "pg/time.h"
#include "sink/export/folder.h"
#include "sink/export/manifest_json.h"
#include "sink/stream/delivery.h"

//   walsift-stream VERSION CRC       the CRC-32C of all that follows this line
//   the source and the options       as JSON
//   the position and the bindings    as a line of an export's journal
//   the decoder's state

namespace walsift {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kStreamMagic = "walsift-stream ";
constexpr int kStreamVersion = 1;

std::string first_line_for(std::string_view content) {
  return fmt::format("{}{} {:08x}", kStreamMagic, kStreamVersion, crc32c(to_bytes(content)));
}

std::string_view take_state_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

// A relative time means another instant in each run, and only the first one counts.
std::vector<std::string> lasting_options(const PrintOptions& print, const DecodeOptions& decode,
                                         bool since_is_relative) {
  std::set<std::string> words{
      worded("<format> {}", kRowFormatNames.at(static_cast<std::size_t>(print.format)))};
  const TableFilter& filter = print.choice.filter;
  for (const std::string& entry : filter.entries()) words.insert(worded("<table> '{}'", trim(entry)));
  for (const std::string& name : filter.exclusions().tables)
    words.insert(worded("<exclude-table> '{}'", name));
  for (const std::string& name : filter.exclusions().columns)
    words.insert(worded("<exclude-column> '{}'", name));
  for (const Op op : print.choice.ops) words.insert(worded("<op> {}", op_name(op)));
  if (decode.initial_load) words.insert(worded("<initial-load>"));
  if (decode.range.start) words.insert(worded("<start> {}", decode.range.start->text()));
  if (decode.range.since && !since_is_relative)
    words.insert(worded("<since> {}", iso_timestamp(*decode.range.since)));
  return {words.begin(), words.end()};
}

bool concerns_first_run(const std::string& option) {
  return option.starts_with(worded("<start>")) || option.starts_with(worded("<since>")) ||
         option == worded("<initial-load>");
}

}  // namespace

StreamState::StreamState(std::string path, File& out) : path_(std::move(path)), out_(out) {
  lock_ = Folder::lock(File::edit(path_ + ".lock").path());
  if (!lock_) {
    throw Error(fmt::format("another walsift is using \"{}\"", path_),
                worded("Wait until it has ended, or give <state> another file."));
  }
  if (path_exists(path_)) read();
}

void StreamState::read() {
  const std::string content = read_file(path_);
  std::string_view rest = content;
  if (rest.empty()) return;  // as mktemp leaves it
  const std::string place = fmt::format("\"{}\"", path_);
  const std::string_view first_line = take_state_line(rest);
  if (!first_line.starts_with(kStreamMagic))
    throw Error(place, "this is not the state of a stream", worded("Give <state> a new file."));
  const auto unreadable = [&] {
    return Error(
        place, "it is damaged, or from a later walsift",
        worded("Use the walsift that wrote it, restore it from a copy, or give <state> a new file and "
               "<start> the consumer's position."));
  };
  if (first_line != first_line_for(rest)) throw unreadable();
  try {
    const auto head = nlohmann::json::parse(shallow_json(take_state_line(rest)));
    source_ = {.system_id = std::stoull(head.at("system_id").get<std::string>()),
               .database = head.at("database_oid").get<Oid>(),
               .database_name = head.at("database")};
    head.at("options").get_to(options_);
    ManifestUpdate saved = parse_update(take_state_line(rest));
    const Position& at = saved.position;
    point_ = {at.next, at.restart, at.timeline, std::make_shared<const std::string>(rest), at.witness};
    for (BoundTable& table : saved.bindings) bindings_[table.oid] = std::move(table.bindings);
  } catch (const std::exception&) {
    throw unreadable();
  }
}

void StreamState::write() const {
  const ResumePoint& at = point_.value();
  const nlohmann::json head = {{"system_id", std::to_string(source_.system_id)},
                               {"database_oid", raw(source_.database)},
                               {"database", source_.database_name},
                               {"options", options_}};
  ManifestUpdate saved{.position = {at.next, at.restart, at.timeline, 0, at.witness}};
  for (const auto& [oid, bindings] : bindings_) saved.bindings.push_back({oid, bindings});
  const std::string content = head.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n" +
                              update_json(saved) + *at.state;
  replace_file(path_, to_bytes(first_line_for(content) + "\n" + content));
}

std::optional<std::uint64_t> StreamState::system_id() const {
  return point_ ? std::optional(source_.system_id) : std::nullopt;
}

std::optional<Lsn> StreamState::restart() const {
  return point_ ? std::optional(point_->restart) : std::nullopt;
}

bool StreamState::began_with_load() const {
  return std::ranges::count(options_, worded("<initial-load>")) > 0;
}

void StreamState::prepare(const Archive& archive, const PrintOptions& print, DecodeOptions& decode,
                          bool since_is_relative) {
  filter_ = print.choice.filter;
  stop_ = decode.stop;
  database_option_ = decode.source.database;
  decode.saves_position = true;
  if (!point_) {
    options_ = lasting_options(print, decode, since_is_relative);
    return;
  }
  filter_.keep_dropped_tables(bindings_);
  check_history(archive, decode);
  check_options(lasting_options(print, decode, since_is_relative));
  decode.selection = filter_.selection();
  decode.selection.held = bindings_;
  decode.resume = point_;
  decode.initial_load = false;
}

void StreamState::check_history(const Archive& archive, const DecodeOptions& decode) const {
  if (archive.identity().system_id != source_.system_id) {
    throw Error(
        fmt::format("the stream in \"{}\" is of the cluster {}, and this WAL is of another cluster, {}",
                    path_, source_.system_id, archive.identity().system_id),
        worded("Give that cluster's archive, or give <state> a new file."));
  }
  const ResumePoint& at = point_.value();
  const Lineage lineage = archive.lineage(decode.range.timeline);
  if (lineage.timeline_at(Lsn{at.next.value - 1}) == at.timeline) return;
  throw Error(
      fmt::format("timeline {} abandons what was printed from timeline {}, up to {}", lineage.tip(),
                  at.timeline, at.next.text()),
      worded("Stay on the old one with <timeline> {}. Or take the lost commits out of the consumer, and "
             "give <state> a new file and <start> the fork, which `walsift timelines` shows.",
             at.timeline));
}

// The position holds only for the tables that were followed up to it.
void StreamState::check_options(const std::vector<std::string>& now) const {
  std::vector<std::string> added, missing, phrases;
  std::ranges::set_difference(now, options_, std::back_inserter(added));
  std::ranges::set_difference(options_, now, std::back_inserter(missing));
  std::erase_if(missing, concerns_first_run);
  if (!missing.empty()) phrases.push_back(fmt::format("with {}", fmt::join(missing, " ")));
  if (!added.empty()) phrases.push_back(fmt::format("without {}", fmt::join(added, " ")));
  if (phrases.empty()) return;
  throw Error(fmt::format("the options have changed: the stream in \"{}\" began {}", path_,
                          fmt::join(phrases, ", and ")),
              worded("Use the same options. Or give <state> a new file, and go on with <start> {}.",
                     point_.value().next.text()));
}

void StreamState::begin(const DecodeStart& start) {
  const bool means_another = !database_option_.empty() && database_option_ != source_.database_name &&
                             database_option_ != start.identity.database_name;
  if (point_ && (means_another || start.identity.database != source_.database)) {
    throw Error(
        fmt::format("the stream in \"{}\" is of another database, \"{}\"", path_, source_.database_name),
        worded("Give <state> a file for each database."));
  }
  if (!point_) source_ = start.identity;
  end_cut_line(out_);
  next_save_ = Clock::now() + 1s;
}

void StreamState::save(const ResumePoint& point) {
  // The first position fixes the options, which a mistyped table must not do.
  const bool is_news =
      point_ ? point.next != point_->next || point.restart != point_->restart : !filter_.matches_nothing();
  Clock::duration took{};
  if (is_news) {
    await_delivery(out_, stop_);
    const Clock::time_point began = Clock::now();
    point_ = point;
    bindings_ = *std::exchange(point_->bindings, nullptr);
    write();
    took = Clock::now() - began;
  }
  // A large catalog makes a large file.
  next_save_ = Clock::now() + std::max<Clock::duration>(1s, 20 * took);
}

std::string StreamState::oldest_segment(const Archive& archive, const DecodeOptions& decode) const {
  return point_ ? archive.segment_name(archive.lineage(decode.range.timeline), point_->restart) : "";
}

}  // namespace walsift
