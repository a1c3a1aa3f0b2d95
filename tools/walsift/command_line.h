#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace walsift {

enum class ExitStatus : int { kComplete = 0, kFailed = 1, kWrongUsage = 2, kSomethingUnknown = 3 };

// Declares a subcommand's options. It keeps CLI11, which is slow to compile, in one file.
// Targets must outlive parsing, and a `take` reports a bad value by throwing UsageError.
class Command {
 public:
  using Take = std::function<void(const std::string&)>;

  Command(CLI::App& app, ExitStatus& status) : app_(&app), status_(&status) {}

  void flag(const std::string& names, bool& target, const std::string& help);
  void option(const std::string& names, const std::string& value_name, std::string& target,
              const std::string& help);
  void option(const std::string& names, const std::string& value_name, Take take, const std::string& help);
  void repeated_option(const std::string& names, const std::string& value_name, Take take,
                       const std::string& help);
  void choice(const std::string& names, const std::vector<std::string>& choices, std::string& target,
              const std::string& help);
  void operands(const std::string& name, std::vector<std::string>& target, const std::string& help);
  void require(const std::string& name);
  void footer(const std::string& text);
  void on_run(std::function<ExitStatus()> run);

 private:
  CLI::App* app_;
  ExitStatus* status_;
};

class CommandLine {
 public:
  CommandLine(const std::string& description, const std::string& version);
  ~CommandLine();

  Command add(const std::string& name, const std::string& description);
  // Parses, and runs the chosen command.
  ExitStatus run(int argc, char** argv);

 private:
  std::unique_ptr<CLI::App> app_;
  ExitStatus status_ = ExitStatus::kComplete;
};

}  // namespace walsift
