#include <malloc.h>

#include "agent/commands/command_line.h"

int main(int argc, char** argv) {
  // An arena for each of the many short-lived or idle threads would double the agent's memory.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread yet.
  // Left to itself, malloc raises this once it has freed the kernel's types (5 MiB), and keeps their next
  // copy.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);  // NOLINT(concurrency-mt-unsafe)
  return verbscope::run_command_line({argv, static_cast<size_t>(argc)});
}
