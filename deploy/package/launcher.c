// bin/verbscope of the tarball and the RPM. It starts the real program through the bundled dynamic
// loader, wherever the bundle was unpacked, and is linked statically so that it needs nothing itself.
//
// A provider works only with the libibverbs that it was built for: its file name and the symbols that it
// imports carry the version of a private interface. So to use a vendor's provider, the launcher leaves out
// the bundled libibverbs too, and takes both from a folder of the host.
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum { kBadUsage = 2, kCannotRun = 127 };
static const char kHostVariable[] = "VERBSCOPE_HOST_LIBRARIES";
static const char kHostLink[] = "/etc/verbscope/host-libraries";

struct Loading {
  char* loader;
  char* library_path;
  char* preload;
};

// Nothing is freed, because the process is about to be replaced.
__attribute__((format(printf, 1, 2))) static char* text(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char* result = NULL;
  if (vasprintf(&result, format, arguments) < 0) err(kCannotRun, "cannot start");
  va_end(arguments);
  return result;
}

static bool exists(const char* path) { return access(path, F_OK) == 0; }

static char* append(const char* list, const char* item) {
  return *list ? text("%s:%s", list, item) : text("%s", item);
}

// The next name in an open folder that fits the pattern. At the end, it closes the folder and gives NULL.
static char* next_match(DIR* folder, const char* pattern) {
  if (!folder) return NULL;
  for (const struct dirent* entry; (entry = readdir(folder));) {
    if (fnmatch(pattern, entry->d_name, 0) == 0) return text("%s", entry->d_name);
  }
  closedir(folder);
  return NULL;
}

// The 36 of glibc 2.36, from the banner that the library prints when it is run. 0 if the folder has none.
static long glibc_release(const char* folder) {
  static const char kBanner[] = " release version 2.";
  FILE* library = fopen(text("%s/libc.so.6", folder), "re");
  if (!library) return 0;
  long release = 0;
  char* string = NULL;
  for (size_t size = 0; release == 0 && getdelim(&string, &size, '\0', library) > 0;) {
    const char* banner = strstr(string, kBanner);
    if (banner) release = strtol(banner + strlen(kBanner), NULL, 10);
  }
  fclose(library);
  return release;
}

static struct Loading bundled_libraries(const char* bundle) {
  // With the providers loaded beforehand, libibverbs has no need of a config folder that names them.
  char* providers = "";
  DIR* verbs = opendir(text("%s/verbs", bundle));
  for (const char* name; (name = next_match(verbs, "lib*" PROVIDER_SUFFIX));) {
    providers = append(providers, name);
  }
  return (struct Loading){text("%s/loader/verbscope", bundle),
                          text("%1$s/glibc:%1$s/common:%1$s/verbs", bundle), providers};
}

// In a container, the host's libibverbs has neither its config folder nor its providers where it looks for
// them. It takes absolute paths from RDMAV_DRIVERS, and adds the suffix of its own version to each.
static void name_providers(const char* folder) {
  const char* given = getenv("RDMAV_DRIVERS");
  const char* paths = given ? given : "";
  DIR* providers = opendir(folder);
  for (char* name; (name = next_match(providers, "lib*-rdmav*.so"));) {
    *strrchr(name, '-') = '\0';
    // The first of a name wins, as in libibverbs's own search.
    if (!strstr(text("%s:", paths), text("/%s:", name))) paths = append(paths, text("%s/%s", folder, name));
  }
  if (*paths && setenv("RDMAV_DRIVERS", paths, 1) != 0) err(kCannotRun, "cannot start");
}

static char* host_loader(const char* host, const char* setting) {
  // On arm64, EL keeps its libraries in lib64 and the loader in lib.
  char* places[] = {text("%s/" LOADER_NAME, host), text("%s/../lib/" LOADER_NAME, host)};
  for (size_t i = 0; i < sizeof places / sizeof *places; ++i) {
    if (exists(places[i])) return places[i];
  }
  errx(kBadUsage,
       "%s: the C library in %s needs its loader, " LOADER_NAME
       ", which is neither there nor in ../lib. In a container, mount all of the host's /usr, and set %s to "
       "the folder in it.",
       setting, host, kHostVariable);
}

static struct Loading host_libraries(const char* bundle, const char* folder, const char* setting) {
  const char* host = realpath(folder, NULL);
  if (!host || !exists(text("%s/libibverbs.so.1", host))) {
    errx(kBadUsage,
         "%s: there is no libibverbs.so.1 in %s. Name the folder that has the host's, such as /usr/lib64, or "
         "remove this setting to use the bundled one.",
         setting, folder);
  }
  if (strpbrk(host, ":;")) {
    errx(kBadUsage, "%s: the loader cannot search %s. Use a folder with no ':' or ';' in its path.", setting,
         host);
  }
  name_providers(text("%s/libibverbs", host));
  name_providers(host);

  // Only the newer of the two C libraries serves both the program and the host's libraries. The bundled verbs
  // folder comes last, for a host that keeps libnl elsewhere.
  char* path = text("%1$s/common:%2$s:%1$s/verbs", bundle, host);
  if (glibc_release(host) > glibc_release(text("%s/glibc", bundle))) {
    return (struct Loading){host_loader(host, setting), path, ""};
  }
  return (struct Loading){text("%s/loader/verbscope", bundle), text("%s/glibc:%s", bundle, path), ""};
}

static struct Loading choose_libraries(const char* bundle) {
  // An empty value chooses the bundled libraries in spite of the link.
  const char* folder = getenv(kHostVariable);
  if (folder) return *folder ? host_libraries(bundle, folder, kHostVariable) : bundled_libraries(bundle);
  struct stat link;
  return lstat(kHostLink, &link) == 0 ? host_libraries(bundle, kHostLink, kHostLink)
                                      : bundled_libraries(bundle);
}

int main(int argc, char** argv) {
  char self[PATH_MAX];
  if (!realpath("/proc/self/exe", self) && !realpath((const char*)getauxval(AT_EXECFN), self)) {
    err(kCannotRun, "cannot find the folder that this program is in");
  }
  const char* bundle = text("%s/lib/verbscope", dirname(dirname(self)));

  const struct Loading loading = choose_libraries(bundle);
  char* loader[] = {loading.loader, "--library-path", loading.library_path,
                    "--preload",    loading.preload,  text("%s/verbscope", bundle)};
  const size_t loader_count = sizeof loader / sizeof *loader;

  char** command = calloc(loader_count + (size_t)argc, sizeof *command);
  if (!command) err(kCannotRun, "cannot start");
  memcpy(command, loader, sizeof loader);
  memcpy(command + loader_count, argv + 1, (size_t)argc * sizeof *argv);
  execv(command[0], command);
  err(kCannotRun, "bin/ and lib/ must stay side by side: cannot run %s", command[0]);
}
