#include <malloc.h>

#include "agent/cli/command_line.h"
#include "agent/cli/commands/commands.h"
#include "agent/cli/output.h"
#include "config/default_file.h"

int main(int argc, char** argv) {
  using namespace verbscope;
  // An arena for each of the many short-lived or idle threads would double the agent's memory.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread yet.
  const std::span<const char* const> arguments(argv, static_cast<size_t>(argc));
  const auto invocation =
      parse_command_line(arguments, find_default_config(kSystemConfigFile, "/proc/self/exe"));
  if (invocation) return run(*invocation);
  if (command_named_in(arguments) != Command::Check) return complain(invocation.error(), kBadUsage);
  return refuse_check(invocation.error(), std::ranges::count(arguments, std::string_view("--pass-fail")) > 0);
}
