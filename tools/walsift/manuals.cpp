#include "manuals.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"

namespace walsift {
namespace {

// Puts `escape` before each of the `special` characters.
std::string escaped(std::string_view text, std::string_view special, std::string_view escape = "\\") {
  std::string result;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) result += escape;
    result += c;
  }
  return result;
}

bool takes_path(const OptionSpec& option) {
  return option.value == "FILE" || option.value == "PATH" || option.value == "DIR";
}

// Man pages

std::string roff(std::string_view text) {
  std::string result = "\\&";  // so that a leading dot is no request
  for (const char c : text) {
    switch (c) {
      case '\\': result += "\\e"; break;
      case '-': result += "\\-"; break;
      case '\'': result += "\\(aq"; break;
      case '`': result += "\\(ga"; break;
      case '\n': result += "\n.br\n\\&"; break;
      default: result += c;
    }
  }
  return result;
}

std::string man_head(const ProgramSpec& program, const std::string& page, std::string_view description) {
  return fmt::format(".TH {0} 1 \"\" \"{1}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {2}\n", escaped(page, "-"),
                     program.version.substr(0, program.version.find(" (")), roff(description));
}

std::string man_option(const OptionSpec& option) {
  std::string term = option.letter != 0 ? fmt::format("\\fB\\-{}\\fR, ", option.letter) : "";
  term += fmt::format("\\fB{}\\fR", roff(option.name));
  if (option.value_is_optional) term += fmt::format("[=\\fI{}\\fR]", roff(option.value));
  if (option.needs_value()) term += fmt::format(" \\fI{}\\fR", roff(option.value));
  return fmt::format(".TP\n{}\n{}.{}\n", term, roff(option.help), option.required ? " Required." : "");
}

std::string command_page(const ProgramSpec& program, const CommandSpec& command) {
  std::string page = man_head(program, "walsift-" + command.name, command.description);
  page += fmt::format(".SH SYNOPSIS\n\\fBwalsift {}\\fR [\\fIOPTIONS\\fR] \\fI{}\\fR\n", command.name,
                      roff(command.operands));
  page += fmt::format(".SH DESCRIPTION\n{}.\n", roff(command.description));
  if (!command.footer.empty()) page += fmt::format(".PP\n{}\n", roff(command.footer));
  page += ".SH OPTIONS\n";
  if (!command.operands.empty())
    page += fmt::format(".TP\n\\fI{}\\fR\n{}.\n", roff(command.operands), roff(command.operands_help));
  for (const OptionSpec& option : command.options) page += man_option(option);
  return page + ".SH SEE ALSO\n.BR walsift (1)\n";
}

std::string program_page(const ProgramSpec& program) {
  std::string page = man_head(program, "walsift", program.description);
  page +=
      ".SH SYNOPSIS\n\\fBwalsift\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR] [\\fIARCHIVE\\fR...]\n.SH COMMANDS\n";
  for (const CommandSpec& command : program.commands)
    page += fmt::format(".TP\n.BR walsift\\-{} (1)\n{}.\n", command.name, roff(command.description));
  return page + R"(.SH EXIT STATUS
.TP
0
Complete.
.TP
1
Failed, or found damage.
.TP
2
Wrong usage.
.TP
3
Finished, but something is declared unknown.
.PP
\fBwalsift dump\fR exits as pg_waldump does.
.SH FILES
The manual is in share/doc/walsift, under the prefix of the installation.
)";
}

// Completion

std::string spellings(const OptionSpec& option) {
  return option.letter != 0 ? fmt::format("-{}|{}", option.letter, option.name) : option.name;
}

// Sets `options`, and for the value of `option` either `choices` or `opaque`.
std::string bash_case(const CommandSpec& command) {
  std::string options, values;
  for (const OptionSpec& option : command.options) {
    options += option.name + " ";
    if (!option.needs_value()) continue;
    const std::string action = option.choices.empty()
                                   ? (takes_path(option) ? "value=path" : "value=other")
                                   : fmt::format("value='{}'", fmt::join(option.choices, " "));
    values += fmt::format("        {}) {} ;;\n", spellings(option), action);
  }
  return fmt::format("    {})\n      options='{}'\n      case $option in\n{}      esac ;;\n", command.name,
                     options, values);
}

std::string bash_completion(const ProgramSpec& program) {
  std::string names, cases;
  for (const CommandSpec& command : program.commands) {
    names += command.name + " ";
    cases += bash_case(command);
  }
  return fmt::format(R"(_walsift() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} option=${{COMP_WORDS[COMP_CWORD-1]}} options='' value=''
  # Bash makes the equals sign of --option=value a word of its own.
  [[ $word == = ]] && word=
  [[ $option == = ]] && option=${{COMP_WORDS[COMP_CWORD-2]}}
  case ${{COMP_WORDS[1]}} in
{}  esac
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    value='{}--help --version'
  elif [[ -z $value && $word == -* ]]; then
    value=$options
  fi
  case $value in
    '' | path) compopt -o default 2>/dev/null ;;
    other) ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$value" -- "$word") ;;
  esac
  return 0
}}
complete -F _walsift walsift
)",
                     cases, names);
}

std::string zsh_quoted(std::string_view text) { return fmt::format("'{}'", escaped(text, "'", "'\\'")); }

std::string zsh_option(const OptionSpec& option) {
  std::string rest = fmt::format("[{}]", escaped(option.help, "\\[]:"));
  if (!option.value.empty()) {
    const std::string action = option.choices.empty() ? (takes_path(option) ? "_files" : " ")
                                                      : fmt::format("({})", fmt::join(option.choices, " "));
    rest += fmt::format("{}{}:{}", option.value_is_optional ? "::" : ":", escaped(option.value, ":"), action);
  }
  const char* const repeats = option.repeats ? "*" : "";
  const char* const joint = option.value_is_optional ? "=-" : (option.needs_value() ? "=" : "");
  std::string text = " \\\n        " + zsh_quoted(repeats + option.name + joint + rest);
  if (option.letter != 0 && !option.value_is_optional) {
    text += " " + zsh_quoted(fmt::format("{}-{}{}{}", repeats, option.letter, option.needs_value() ? "+" : "",
                                         rest));
  }
  return text;
}

std::string zsh_completion(const ProgramSpec& program) {
  std::string names, cases;
  for (const CommandSpec& command : program.commands) {
    names += fmt::format("    {}\n", zsh_quoted(command.name + ":" + command.description));
    cases += fmt::format("  {})\n    _arguments -S", command.name);
    for (const OptionSpec& option : command.options) cases += zsh_option(option);
    cases += command.operands.empty() ? " ;;\n" : " \\\n        '*:file:_files' ;;\n";
  }
  return fmt::format(R"(#compdef walsift

if ((CURRENT == 2)); then
  local -a names=(
{}  )
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     names, cases);
}

// Unlike walsift's other output, these files are for all to read.
void save(const std::filesystem::path& path, const std::string& content) {
  std::filesystem::create_directories(path.parent_path());
  if (!(std::ofstream(path) << content << std::flush)) throw_system_error("write", path.string());
}

}  // namespace

void write_manuals(const ProgramSpec& program, const std::string& folder) {
  const std::filesystem::path root = folder;
  save(root / "man/man1/walsift.1", program_page(program));
  for (const CommandSpec& command : program.commands)
    save(root / fmt::format("man/man1/walsift-{}.1", command.name), command_page(program, command));
  save(root / "bash-completion/completions/walsift", bash_completion(program));
  save(root / "zsh/site-functions/_walsift", zsh_completion(program));
}

}  // namespace walsift
