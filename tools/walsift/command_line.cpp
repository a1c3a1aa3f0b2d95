#include "command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <ranges>

#include "base/ascii.h"
#include "base/error.h"
#include "manuals.h"
#include "usage_mistakes.h"

namespace walsift {

// `names` is "--name" or "-n,--name".
OptionSpec& Command::note(const std::string& names, const std::string& value_name, const std::string& help) {
  const char letter = names.starts_with("--") ? '\0' : names.at(1);
  return spec_->options.emplace_back(OptionSpec{names.substr(names.find("--")), letter, value_name, help});
}

void Command::flag(const std::string& names, bool& target, const std::string& help) {
  note(names, "", help);
  app_->add_flag_callback(names, [&target] { target = true; }, help);
}

void Command::option(const std::string& names, const std::string& value_name, std::string& target,
                     const std::string& help) {
  option(names, value_name, [&target](const std::string& value) { target = value; }, help);
}

void Command::option(const std::string& names, const std::string& value_name, Take take,
                     const std::string& help) {
  note(names, value_name, help);
  app_->add_option(names, help)->type_name(value_name)->each(std::move(take));
}

void Command::repeated_option(const std::string& names, const std::string& value_name, Take take,
                              const std::string& help) {
  note(names, value_name, help).repeats = true;
  app_->add_option(names, help)->type_name(value_name)->take_all()->each(std::move(take));
}

void Command::list_option(const std::string& names, const std::string& value_name, Take take,
                          const std::string& help) {
  const auto take_each = [take = std::move(take)](const std::string& list) {
    for (const auto item : std::views::split(list, ',')) take(std::string(trim({item.begin(), item.end()})));
  };
  repeated_option(names, value_name, take_each, help + "; may be a list, or repeated");
}

void Command::choice(const std::string& names, const std::vector<std::string>& words, std::string& target,
                     const std::string& help) {
  const auto take = [names, words, &target](const std::string& value) {
    check_choice(names, words, value);
    target = value;
  };
  option(names, fmt::to_string(fmt::join(words, "|")), take,
         target.empty() ? help : fmt::format("{} (default {})", help, target));
  spec_->options.back().choices = words;
}

void Command::choices(const std::string& names, const std::vector<std::string>& words, Take take,
                      const std::string& help) {
  const auto checked = [names, words, take = std::move(take)](const std::string& value) {
    check_choice(names, words, to_lower(value));
    take(to_lower(value));
  };
  list_option(names, fmt::to_string(fmt::join(words, "|")), checked, help);
  spec_->options.back().choices = words;
}

void Command::operands(const std::string& name, std::vector<std::string>& target, const std::string& help) {
  spec_->operands = name;
  spec_->operands_help = help;
  app_->add_option(name, target, help)->type_name("");
}

void Command::require(const std::string& name) {
  for (OptionSpec& option : spec_->options) {
    option.required = option.required || option.name == name || name == std::string{'-', option.letter};
  }
  app_->get_option(name)->required();
}

void Command::footer(const std::string& text) {
  spec_->footer = text;
  app_->footer(text);
}

void Command::on_run(std::function<ExitStatus()> run) {
  app_->callback([status = status_, run = std::move(run)] { *status = run(); });
}

CommandLine::CommandLine(const std::string& description, const std::string& version)
    : app_(std::make_unique<CLI::App>(description, "walsift")), spec_{description, version} {
  app_->set_version_flag("-V,--version", version);
  app_->add_option("--write-manuals", manuals_folder_,
                   "Write man pages and shell completion into this folder")
      ->type_name("DIR");
  app_->require_subcommand(0, 1);
}

CommandLine::~CommandLine() = default;

Command CommandLine::add(const std::string& name, const std::string& description) {
  CommandSpec& spec = spec_.commands.emplace_back(CommandSpec{name, description});
  return {*app_->add_subcommand(name, description), spec, status_};
}

void CommandLine::describe(CommandSpec spec) {
  app_->add_subcommand(spec.name, spec.description);
  spec_.commands.push_back(std::move(spec));
}

ExitStatus CommandLine::run(int argc, char** argv) {
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  const auto asks_for_help = [](const std::string& word) { return word == "-h" || word == "--help"; };
  const bool is_own =
      !words.empty() && app_->get_option_no_throw(words[0].substr(0, words[0].find('='))) != nullptr;
  if (!is_own && std::ranges::none_of(words, asks_for_help)) check_usage(spec_, words);
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return ExitStatus::kComplete;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app_->get_subcommands();
    const std::string command = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    throw UsageError(error.what(), "See `walsift " + command + "--help`.");
  }
  check_is_path("--write-manuals", manuals_folder_);
  if (!manuals_folder_.empty()) write_manuals(spec_, manuals_folder_);
  return status_;
}

}  // namespace walsift
