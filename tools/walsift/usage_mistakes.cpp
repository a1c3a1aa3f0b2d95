#include "usage_mistakes.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/ascii.h"
#include "base/error.h"
#include "base/human.h"
#include "storage/location.h"
#include "typed_time.h"

namespace walsift {
namespace {

// "a, b or c"
std::string list_text(std::span<const std::string> words, std::string_view joint) {
  if (words.size() == 1) return words.front();
  return fmt::format("{} {} {}", fmt::join(words.first(words.size() - 1), ", "), joint, words.back());
}

// The only candidate that `typed` begins, else the nearest.
std::optional<std::string> meant_by(const std::string& typed, std::span<const std::string> candidates) {
  const auto is_begun = [&](const std::string& each) { return each.starts_with(typed); };
  if (std::ranges::count_if(candidates, is_begun) == 1) return *std::ranges::find_if(candidates, is_begun);
  return nearest_name(typed, candidates);
}

// A letter stands for any of the options that begin with it, and most likely for the shortest.
std::optional<std::string> option_meant_by(const std::string& typed, std::vector<std::string> names) {
  if (typed.starts_with("--")) return meant_by(typed, names);
  if (typed.size() > 2) return meant_by("-" + typed, names);
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with("-" + typed); });
  std::ranges::stable_sort(names, {}, &std::string::size);
  return names.empty() ? std::nullopt : std::optional(list_text(names, "or"));
}

std::string see_help(const CommandSpec& command) {
  return fmt::format("See `walsift {} --help`.", command.name);
}

bool is_operand_or_option(const std::string& word) {
  std::error_code unreadable;
  return word.empty() || word.starts_with("--") || std::filesystem::exists(word, unreadable);
}

void check_time_is_whole(const OptionSpec& option, const std::string& value,
                         std::span<const std::string> rest) {
  constexpr std::size_t kMaxWords = 8;
  std::string longer = value, whole;
  for (const std::string& word : rest.first(std::min(rest.size(), kMaxWords))) {
    if (is_operand_or_option(word)) break;
    longer += " " + word;
    if (looks_like_time(longer)) whole = longer;
  }
  if (whole.empty()) return;
  throw UsageError(fmt::format("the time after {} has a space in it", option.name),
                   fmt::format("Quote it: {} '{}'.", option.name, whole));
}

// Else the message for an archive that is missing would show the password.
void check_dsn_is_whole(std::span<const std::string> rest) {
  if (rest.empty() || is_operand_or_option(rest.front())) return;
  const std::size_t end = rest.front().find_first_not_of("abcdefghijklmnopqrstuvwxyz_");
  if (end == std::string::npos || rest.front()[end] != '=') return;
  throw UsageError("the DSN after --dsn has a space in it", "Quote it: --dsn 'host=db dbname=shop'.");
}

}  // namespace

void reject_command(const ProgramSpec& program, const std::string& typed) {
  std::vector<std::string> names;
  for (const CommandSpec& command : program.commands) names.push_back(command.name);
  const std::string all = fmt::format("The commands are {}. See `walsift --help`.", list_text(names, "and"));
  if (typed.starts_with('-')) throw UsageError(fmt::format("a command must come before {}", typed), all);
  const std::optional<std::string> meant = meant_by(typed, names);
  throw UsageError(fmt::format("there is no command \"{}\"", typed),
                   meant ? fmt::format("Did you mean `walsift {}`?", *meant) : all);
}

void reject_word(const ProgramSpec& program, const CommandSpec& command, const std::string& word) {
  if (word.size() < 2 || word[0] != '-') {
    check_is_path(command.name, word);
    throw UsageError(fmt::format("{} takes only options, not \"{}\"", command.name, word), see_help(command));
  }
  // What follows the name may be a secret. A long name that lacks a dash stays whole.
  std::string typed = word.substr(0, word.find('='));
  if (word[1] != '-' && !command.has_option("-" + typed)) typed.resize(2);
  std::vector<std::string> names, owners;
  for (const OptionSpec& option : command.options) names.push_back(option.name);
  for (const CommandSpec& other : program.commands) {
    if (other.has_option(typed)) owners.push_back(other.name);
  }
  std::string remedy;
  if (const auto meant = option_meant_by(typed, names)) remedy = fmt::format("Did you mean {}? ", *meant);
  if (!owners.empty()) remedy += fmt::format("{} belongs to {}. ", typed, list_text(owners, "and"));
  throw UsageError(fmt::format("{} has no option {}", command.name, typed), remedy + see_help(command));
}

void reject_missing_value(const OptionSpec& option) {
  throw UsageError(fmt::format("{} needs a value", option.name),
                   fmt::format("{} {}: {}.", option.name, option.value, option.help));
}

void check_values(const CommandSpec& command, const OptionSpec& option, std::span<const std::string> values) {
  for (const std::string& value : values) {
    if (option.needs_value() && command.has_option(value)) reject_missing_value(option);
    // It overrides what the file of --config says.
    const bool turns_off = value == "false" && command.has_option("--config");
    if (!option.needs_value() && value != "true" && !turns_off)
      throw UsageError(fmt::format("{} takes no value", option.name), see_help(command));
  }
  if (values.size() > 1 && option.needs_value() && !option.repeats)
    throw UsageError(fmt::format("{} was given twice", option.name), "It takes one value.");
}

void reject_missing_option(const CommandSpec& command, const OptionSpec& option) {
  throw UsageError(fmt::format("{} needs {} {}", command.name, option.name, option.value),
                   fmt::format("{}: {}.", option.name, option.help));
}

// A URL may hold a password, so only its scheme is shown.
void check_is_path(const std::string& name, const std::string& value) {
  const bool is_archive = name == "ARCHIVE" || name == "--path";
  if ((is_archive || name == "--base-backup") && is_store_url(value)) return;
  const std::string text = to_lower(trim(value));
  const std::size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.:");
  if (end == std::string::npos || end < 2 || text.substr(end - 1, 3) != "://") return;
  const std::string scheme = text.substr(0, end - 1);
  std::string remedy = "Mount it, or copy the files with your storage's own tool.";
  if (is_archive)
    remedy = "Write a bucket as s3://BUCKET/PREFIX; --restore-command fetches WAL from elsewhere.";
  if (scheme == "file") remedy = "Leave out file://.";
  if (scheme.find("postgres") != std::string::npos) remedy = "A server is named with --dsn.";
  throw UsageError(
      fmt::format("{} takes a local path, not a URL ({}://...)", name, scheme),
      fmt::format("{} A folder that is really called \"{}:\" takes ./ in front.", remedy, scheme));
}

void check_option_value(const OptionSpec& option, const std::string& value,
                        std::span<const std::string> rest) {
  if (option.takes_path()) check_is_path(option.name, value);
  if (option.value == "TIME") check_time_is_whole(option, value, rest);
  if (option.value == "DSN") check_dsn_is_whole(rest);
}

void check_choice(const std::string& option, const std::vector<std::string>& choices,
                  const std::string& value) {
  if (std::ranges::find(choices, value) != choices.end()) return;
  const std::optional<std::string> meant = meant_by(value, choices);
  throw UsageError(fmt::format("{} takes {}, not \"{}\"", option, list_text(choices, "or"), value),
                   meant ? fmt::format("Did you mean {}?", *meant) : "");
}

}  // namespace walsift
