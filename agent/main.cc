#include <malloc.h>

#include "agent/cli/commands.h"

int main(int argc, char** argv) {
  // An arena for each of the many short-lived or idle threads would double the agent's memory.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread yet.
  const auto invocation = verbscope::parse_command_line({argv, static_cast<size_t>(argc)});
  return invocation ? verbscope::run(*invocation)
                    : verbscope::complain(invocation.error(), verbscope::kBadUsage);
}
