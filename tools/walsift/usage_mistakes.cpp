#include "usage_mistakes.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "base/human.h"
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

const OptionSpec* find_option(const CommandSpec& command, std::string_view typed) {
  const auto found = std::ranges::find_if(command.options, [&](const OptionSpec& option) {
    return option.name == typed || (typed.size() == 2 && option.letter == typed[1]);
  });
  return found != command.options.end() ? &*found : nullptr;
}

bool names_option(const CommandSpec& command, const std::string& word) {
  return word.starts_with("--") && find_option(command, word) != nullptr;
}

[[noreturn]] void reject_command(const ProgramSpec& program, const std::string& typed) {
  std::vector<std::string> names;
  for (const CommandSpec& command : program.commands) names.push_back(command.name);
  const std::string all = fmt::format("The commands are {}. See `walsift --help`.", list_text(names, "and"));
  if (typed.starts_with('-')) throw UsageError(fmt::format("a command must come before {}", typed), all);
  const std::optional<std::string> meant = meant_by(typed, names);
  throw UsageError(fmt::format("there is no command \"{}\"", typed),
                   meant ? fmt::format("Did you mean `walsift {}`?", *meant) : all);
}

[[noreturn]] void reject_option(const ProgramSpec& program, const CommandSpec& command,
                                const std::string& typed) {
  std::vector<std::string> names, owners;
  for (const OptionSpec& option : command.options) names.push_back(option.name);
  for (const CommandSpec& other : program.commands) {
    if (names_option(other, typed)) owners.push_back(other.name);
  }
  std::string remedy;
  if (const auto meant = option_meant_by(typed, names)) remedy = fmt::format("Did you mean {}? ", *meant);
  if (!owners.empty()) remedy += fmt::format("{} belongs to {}. ", typed, list_text(owners, "and"));
  throw UsageError(fmt::format("{} has no option {}", command.name, typed), remedy + see_help(command));
}

// "--name" of "--name=value", and "-o" of "-ofile". A long name that lacks a dash stays whole.
std::string name_in(const std::string& word, const CommandSpec& command) {
  const std::string name = word.substr(0, word.find('='));
  return word[1] == '-' || find_option(command, "-" + name) != nullptr ? name : name.substr(0, 2);
}

void check_required(const CommandSpec& command, const std::set<const OptionSpec*>& given) {
  for (const OptionSpec& option : command.options) {
    if (!option.required || given.contains(&option)) continue;
    throw UsageError(fmt::format("{} needs {} {}", command.name, option.name, option.value),
                     fmt::format("{}: {}.", option.name, option.help));
  }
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

// `words` begins with the option. Returns how many further words its value takes.
std::size_t check_value(const CommandSpec& command, const OptionSpec& option, const std::string& name,
                        std::span<const std::string> words) {
  if (name != words[0]) {
    if (option.value.empty())
      throw UsageError(fmt::format("{} takes no value", option.name), see_help(command));
    check_option_value(option, words[0].substr(name.size() + 1), words.subspan(1));
    return 0;
  }
  if (!option.needs_value()) return 0;
  if (words.size() == 1 || names_option(command, words[1])) {
    throw UsageError(fmt::format("{} needs a value", option.name),
                     fmt::format("{} {}: {}.", option.name, option.value, option.help));
  }
  check_option_value(option, words[1], words.subspan(2));
  return 1;
}

void check_options(const ProgramSpec& program, const CommandSpec& command,
                   std::span<const std::string> words) {
  std::set<const OptionSpec*> given;
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    const std::string& word = words[i];
    if (word.size() < 2 || word[0] != '-') {
      check_is_path(command.operands.empty() ? command.name : command.operands, word);
      if (!command.operands.empty()) continue;
      throw UsageError(fmt::format("{} takes only options, not \"{}\"", command.name, word),
                       see_help(command));
    }
    const std::string name = name_in(word, command);
    const OptionSpec* const option = find_option(command, name);
    if (option == nullptr) reject_option(program, command, name);
    if (!given.insert(option).second && option->needs_value() && !option->repeats)
      throw UsageError(fmt::format("{} was given twice", option->name), "It takes one value.");
    i += check_value(command, *option, name, words.subspan(i));
  }
  check_required(command, given);
}

}  // namespace

void check_usage(const ProgramSpec& program, std::span<const std::string> words) {
  if (words.empty()) throw UsageError("no command was given", "See `walsift --help`.");
  const auto command = std::ranges::find(program.commands, words.front(), &CommandSpec::name);
  if (command == program.commands.end()) reject_command(program, words.front());
  check_options(program, *command, words.subspan(1));
}

// A URL may hold a password, so only its scheme is shown.
void check_is_path(const std::string& name, const std::string& value) {
  const std::string text = to_lower(trim(value));
  const std::size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.:");
  if (end == std::string::npos || end < 2 || text.substr(end - 1, 3) != "://") return;
  const std::string scheme = text.substr(0, end - 1);
  std::string remedy = "Mount it, or copy the files with your storage's own tool.";
  if (name == "ARCHIVE") remedy = "--restore-command fetches WAL from elsewhere.";
  if (scheme == "file") remedy = "Leave out file://.";
  if (scheme.find("postgres") != std::string::npos) remedy = "A server is named with --dsn.";
  throw UsageError(
      fmt::format("{} takes a local path, not a URL ({}://...)", name, scheme),
      fmt::format("{} A folder that is really called \"{}:\" takes ./ in front.", remedy, scheme));
}

void check_option_value(const OptionSpec& option, const std::string& value,
                        std::span<const std::string> rest) {
  if (option.value == "FILE" || option.value == "DIR" || option.value == "PATH")
    check_is_path(option.name, value);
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
