#include "agent/cli/help.h"

#include <fmt/core.h>

#include "agent/render/terminal.h"
#include "config/keys.h"

namespace verbscope {
namespace {

void write_flush_left(Terminal& out, std::string_view text) {
  for (const std::string& line : wrap(text, Terminal::kColumns)) out.line(line);
}

void write_rows(Terminal& out, std::string_view title, const HelpRows& rows) {
  constexpr size_t kIndent = 28;
  if (!rows.empty()) out.heading(title);
  for (const auto& [name, meaning] : rows) {
    const std::string lead = fmt::format("  {:{}}  ", name, kIndent - 4);
    if (lead.size() > kIndent) out.line(lead);
    out.paragraph(meaning, kIndent, lead.size() > kIndent ? "" : lead);
  }
}

}  // namespace

std::string program_help(const HelpRows& common) {
  Terminal out(false);
  write_flush_left(
      out,
      "verbscope tells why an RDMA job failed, which limit comes first, how many more processes will "
      "fit, and who holds each device's contexts, QPs, UARs (doorbell pages) and buffer memory.");
  out.line("");
  out.line("Usage: verbscope [COMMAND] [FLAG]...");
  out.heading("Commands:");
  for (const CommandHelp& command : kCommands) {
    out.line(fmt::format("  {:11}{}", command.name, command.summary));
    out.line(fmt::format("{:15}$ verbscope {}", "", command.example));
  }
  write_rows(out, "Flags of every command:", common);
  out.line("");
  write_flush_left(
      out,
      "`verbscope help COMMAND` explains a command, and `verbscope help settings` lists the flags "
      "that set what the config file sets. `man verbscope` explains each limit.");
  return std::move(out).text();
}

std::string command_help(const CommandHelp& command, const HelpRows& own, const HelpRows& common) {
  Terminal out(false);
  out.line(fmt::format("Usage: verbscope {} [FLAG]...{}", command.name, command.operands));
  out.line("");
  write_flush_left(out, fmt::format("{}. {}", command.summary, command.details));
  out.heading("Example:");
  out.line(fmt::format("  verbscope {}", command.example));
  write_rows(out, "Arguments:", own);
  write_rows(out, "Flags of every command:", common);
  return std::move(out).text();
}

std::string settings_help() {
  Terminal out(false);
  write_flush_left(
      out,
      "Every command takes these flags. Each is also a key of the config file, and a flag overrides "
      "the file. The default is in brackets.");
  HelpRows rows;
  for (const Key& key : setting_keys()) {
    rows.emplace_back(key.shape == Shape::Switch ? fmt::format("--{0}, --no-{0}", key.flag())
                                                 : fmt::format("--{} {}", key.flag(), key.placeholder),
                      key.help);
  }
  write_rows(out, "Settings:", rows);
  out.explain_terms();
  return std::move(out).text();
}

}  // namespace verbscope
