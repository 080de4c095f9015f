// bin/verbscope of the tarball and the RPM. It starts the real program through the bundled dynamic
// loader, wherever the bundle was unpacked, and is linked statically so that it needs nothing itself.
#define _GNU_SOURCE
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { kCannotRun = 127 };

static char* bundle_path(const char* prefix, const char* file) {
  char* path = NULL;
  if (asprintf(&path, "%s/lib/verbscope%s", prefix, file) < 0) err(kCannotRun, "cannot start");
  return path;
}

int main(int argc, char** argv) {
  char self[PATH_MAX];
  if (!realpath("/proc/self/exe", self) && !realpath((const char*)getauxval(AT_EXECFN), self)) {
    err(kCannotRun, "cannot find the folder that this program is in");
  }
  const char* prefix = dirname(dirname(self));

  // With the providers loaded beforehand, libibverbs has no need of the host's, which are built for
  // another version of it.
  char* loader[] = {bundle_path(prefix, "/loader/verbscope"),
                    "--library-path",
                    bundle_path(prefix, ""),
                    "--preload",
                    PROVIDERS,
                    bundle_path(prefix, "/verbscope")};
  const size_t loader_count = sizeof loader / sizeof *loader;

  char** command = calloc(loader_count + (size_t)argc, sizeof *command);
  if (!command) err(kCannotRun, "cannot start");
  memcpy(command, loader, sizeof loader);
  memcpy(command + loader_count, argv + 1, (size_t)argc * sizeof *argv);
  execv(command[0], command);
  err(kCannotRun, "bin/ and lib/ must stay side by side: cannot run %s", command[0]);
}
