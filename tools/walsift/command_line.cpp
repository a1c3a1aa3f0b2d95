#include "command_line.h"

#include <CLI/CLI.hpp>

#include "base/error.h"

namespace walsift {

void Command::flag(const std::string& names, bool& target, const std::string& help) {
  app_->add_flag_callback(names, [&target] { target = true; }, help);
}

void Command::option(const std::string& names, const std::string& value_name, std::string& target,
                     const std::string& help) {
  option(names, value_name, [&target](const std::string& value) { target = value; }, help);
}

void Command::option(const std::string& names, const std::string& value_name, Take take,
                     const std::string& help) {
  app_->add_option(names, help)->type_name(value_name)->each(std::move(take));
}

void Command::repeated_option(const std::string& names, const std::string& value_name, Take take,
                              const std::string& help) {
  app_->add_option(names, help)->type_name(value_name)->take_all()->each(std::move(take));
}

void Command::choice(const std::string& names, const std::vector<std::string>& choices, std::string& target,
                     const std::string& help) {
  app_->add_option(names, target, help)->type_name("")->check(CLI::IsMember(choices))->capture_default_str();
}

void Command::operands(const std::string& name, std::vector<std::string>& target, const std::string& help) {
  app_->add_option(name, target, help)->type_name("");
}

void Command::require(const std::string& name) { app_->get_option(name)->required(); }

void Command::footer(const std::string& text) { app_->footer(text); }

void Command::on_run(std::function<ExitStatus()> run) {
  app_->callback([status = status_, run = std::move(run)] { *status = run(); });
}

CommandLine::CommandLine(const std::string& description, const std::string& version)
    : app_(std::make_unique<CLI::App>(description, "walsift")) {
  app_->set_version_flag("-V,--version", version);
  app_->require_subcommand(0, 1);
}

CommandLine::~CommandLine() = default;

Command CommandLine::add(const std::string& name, const std::string& description) {
  return {*app_->add_subcommand(name, description), status_};
}

ExitStatus CommandLine::run(int argc, char** argv) {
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
  if (app_->get_subcommands().empty()) throw UsageError("no command was given", "See `walsift --help`.");
  return status_;
}

}  // namespace walsift
