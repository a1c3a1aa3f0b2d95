#include "command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <ranges>

#include "base/ascii.h"
#include "base/error.h"
#include "config_file.h"
#include "manuals.h"
#include "usage_mistakes.h"

namespace walsift {
namespace {

// A time or a DSN that lacks its quotes goes on in the operands after it, so the order counts.
void check_in_order(const CLI::App& parsed, const CommandSpec& command) {
  std::map<const CLI::Option*, std::size_t> taken;
  std::vector<std::pair<const CLI::Option*, std::string>> given;
  for (const CLI::Option* option : parsed.parse_order())
    given.emplace_back(option, option->results().at(taken[option]++));
  for (auto each = given.begin(); each != given.end(); ++each) {
    const auto spec = std::ranges::find(command.options, each->first->get_name(), &OptionSpec::name);
    if (each->first->get_positional()) check_is_path(command.operands, each->second);
    if (spec == command.options.end()) continue;
    check_values(command, *spec, each->first->results());
    std::vector<std::string> rest;
    for (auto next = each + 1; next != given.end() && next->first->get_positional(); ++next)
      rest.push_back(next->second);
    if (command.operands.empty()) rest = parsed.remaining();
    check_option_value(*spec, each->second, rest);
  }
}

}  // namespace

// `names` is "--name" or "-n,--name".
OptionSpec& Command::note(const std::string& names, const std::string& value_name, Take take,
                          const std::string& help) {
  const char letter = names.starts_with("--") ? '\0' : names.at(1);
  actions_->takes.push_back(std::move(take));
  return spec_->options.emplace_back(OptionSpec{names.substr(names.find("--")), letter, value_name, help});
}

void Command::flag(const std::string& names, bool& target, const std::string& help) {
  note(names, "", [&target](const std::string&) { target = true; }, help);
  app_->add_flag(names, help);
}

void Command::option(const std::string& names, const std::string& value_name, std::string& target,
                     const std::string& help) {
  option(names, value_name, [&target](const std::string& value) { target = value; }, help);
}

void Command::option(const std::string& names, const std::string& value_name, Take take,
                     const std::string& help) {
  note(names, value_name, std::move(take), help);
  app_->add_option(names, help)->type_name(value_name)->take_all();
}

void Command::repeated_option(const std::string& names, const std::string& value_name, Take take,
                              const std::string& help) {
  option(names, value_name, std::move(take), help);
  spec_->options.back().repeats = true;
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
  actions_->operands = &target;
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

void Command::on_run(std::function<ExitStatus()> run) { actions_->run = std::move(run); }

CommandLine::CommandLine(const std::string& description, const std::string& version)
    : app_(std::make_unique<CLI::App>(description, "walsift")), spec_{description, version} {
  app_->set_version_flag("-V,--version", version);
  app_->add_option("--write-manuals", manuals_folder_,
                   "Write man pages and shell completion into this folder")
      ->type_name("DIR");
  app_->require_subcommand(0, 1)->allow_extras();
}

CommandLine::~CommandLine() = default;

Command CommandLine::add(const std::string& name, const std::string& description) {
  CommandSpec& spec = spec_.commands.emplace_back(CommandSpec{name, description});
  Command command(*app_->add_subcommand(name, description), spec, actions_[name]);
  if (shares_config(name)) {
    command.option(
        kConfigOption, "FILE", [](const std::string& /*read before all others*/) {},
        "Take options, and the design of tables, from this TOML file");
  }
  return command;
}

void CommandLine::describe(CommandSpec spec) {
  app_->add_subcommand(spec.name, spec.description);
  spec_.commands.push_back(std::move(spec));
}

ExitStatus CommandLine::run(int argc, char** argv) {
  if (argc < 2) throw UsageError("no command was given", "See `walsift --help`.");
  std::string failure;
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return ExitStatus::kComplete;
  } catch (const CLI::RequiredError&) {
    failure.clear();  // the option may be in --config, and is asked for later
  } catch (const CLI::ParseError& error) {
    failure = error.what();
  }
  const std::vector<CLI::App*> chosen = app_->get_subcommands();
  for (const std::string& word : app_->remaining()) {
    if (word != "--" || chosen.empty()) reject_command(spec_, word);
  }
  if (!chosen.empty()) return run(*chosen.front(), argv[argc - 1], failure);
  if (!failure.empty()) throw UsageError(failure, "See `walsift --help`.");
  check_is_path("--write-manuals", manuals_folder_);
  write_manuals(spec_, manuals_folder_);
  return ExitStatus::kComplete;
}

// What was parsed mostly shows the cause of a failure better than the parser's message does.
ExitStatus CommandLine::run(const CLI::App& parsed, const std::string& last_word,
                            const std::string& failure) {
  const CommandSpec& command = *std::ranges::find(spec_.commands, parsed.get_name(), &CommandSpec::name);
  std::vector<std::string> unknown = parsed.remaining();
  std::erase(unknown, "--");
  if (!unknown.empty() && unknown.front().starts_with('-')) reject_word(spec_, command, unknown.front());
  check_in_order(parsed, command);
  if (!unknown.empty()) reject_word(spec_, command, unknown.front());
  if (!failure.empty()) {
    for (const OptionSpec& option : command.options) {
      if (option.needs_value() && parsed.get_option(option.name)->check_name(last_word) &&
          last_word.starts_with('-'))
        reject_missing_value(option);
    }
    throw UsageError(failure, "See `walsift " + command.name + " --help`.");
  }
  return take_and_run(parsed, command);
}

// What the command line has of an option takes the place of all that the file has of it.
ExitStatus CommandLine::take_and_run(const CLI::App& parsed, const CommandSpec& command) {
  const Command::Actions& actions = actions_.at(command.name);
  std::optional<ConfigFile> file;
  if (command.has_option(kConfigOption) && parsed.count(kConfigOption) > 0)
    file.emplace(parsed.get_option(kConfigOption)->results().front(), spec_);
  for (const OptionSpec& option : command.options) {
    if (option.required && parsed.count(option.name) == 0 && !(file && file->has(option)))
      reject_missing_option(command, option);
  }
  for (std::size_t i = 0; i < command.options.size(); ++i) {
    const OptionSpec& option = command.options[i];
    const std::vector<std::string>& given = parsed.get_option(option.name)->results();
    if (given.empty() && file) file->give(option, actions.takes[i]);
    for (const std::string& value : given) {
      if (option.needs_value() || value == "true") actions.takes[i](value);
    }
  }
  if (file && actions.operands != nullptr && actions.operands->empty())
    *actions.operands = file->operands(command);
  if (file && actions.take_designs) actions.take_designs(file->designs());
  return actions.run();
}

}  // namespace walsift
