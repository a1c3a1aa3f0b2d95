// Declares and parses the commands' options.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "command_spec.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace walsift {

struct TableDesign;

enum class ExitStatus : int { kComplete = 0, kFailed = 1, kWrongUsage = 2, kSomethingUnknown = 3 };

// Declares a subcommand's options. It keeps CLI11, which is slow to compile, in one file.
// Targets must outlive parsing, and a `take` reports a bad value by throwing UsageError.
class Command {
 public:
  using Take = std::function<void(const std::string&)>;
  using TakeDesigns = std::function<void(const std::vector<TableDesign>&)>;

  struct Actions {
    std::vector<Take> takes;  // one for each of the spec's options
    std::function<ExitStatus()> run;
    std::vector<std::string>* operands = nullptr;
    TakeDesigns take_designs;
  };

  Command(CLI::App& app, CommandSpec& spec, Actions& actions)
      : app_(&app), spec_(&spec), actions_(&actions) {}

  void flag(const std::string& names, bool& target, const std::string& help);
  void option(const std::string& names, const std::string& value_name, std::string& target,
              const std::string& help);
  void option(const std::string& names, const std::string& value_name, Take take, const std::string& help);
  void repeated_option(const std::string& names, const std::string& value_name, Take take,
                       const std::string& help);
  // A repeated option whose values may also be lists with commas. `take` gets each item.
  void list_option(const std::string& names, const std::string& value_name, Take take,
                   const std::string& help);
  void choice(const std::string& names, const std::vector<std::string>& words, std::string& target,
              const std::string& help);
  // A list of choices, in any case.
  void choices(const std::string& names, const std::vector<std::string>& words, Take take,
               const std::string& help);
  void operands(const std::string& name, std::vector<std::string>& target, const std::string& help);
  // `take` gets the [tables] of --config, if that is given.
  void designs(TakeDesigns take) { actions_->take_designs = std::move(take); }
  void require(const std::string& name);
  void footer(const std::string& text);
  void on_run(std::function<ExitStatus()> run);

 private:
  OptionSpec& note(const std::string& names, const std::string& value_name, Take take,
                   const std::string& help);

  CLI::App* app_;
  CommandSpec* spec_;
  Actions* actions_;
};

class CommandLine {
 public:
  CommandLine(const std::string& description, const std::string& version);
  ~CommandLine();

  Command add(const std::string& name, const std::string& description);
  // For a command that reads its arguments itself.
  void describe(CommandSpec spec);
  // Parses, and runs the chosen command.
  ExitStatus run(int argc, char** argv);

 private:
  ExitStatus run(const CLI::App& parsed, const std::string& last_word, const std::string& failure);
  ExitStatus take_and_run(const CLI::App& parsed, const CommandSpec& command);

  std::unique_ptr<CLI::App> app_;
  ProgramSpec spec_;
  std::string manuals_folder_;
  std::map<std::string, Command::Actions> actions_;
};

}  // namespace walsift
