#include "config/default_file.h"

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

namespace verbscope {
namespace {

bool is_missing(int error) { return error == ENOENT || error == ENOTDIR; }

}  // namespace

std::string find_default_config(const std::string& system_file, const std::string& program) {
  // A dangling link, a closed folder or a failing disk counts as a file, so that the attempt to read it says
  // what is wrong.
  struct stat file {};
  if (lstat(system_file.c_str(), &file) == 0 || !is_missing(errno)) return system_file;

  std::error_code ignored;
  const auto prefix = std::filesystem::canonical(program, ignored).parent_path().parent_path();
  const std::string prefix_file = prefix / "etc/verbscope/verbscope.yaml";
  struct stat binary {};
  if (stat(program.c_str(), &binary) != 0) return {};
  // Of a file in a closed folder, only that folder's owner can be seen.
  for (std::filesystem::path seen = prefix_file; lstat(seen.c_str(), &file) != 0; seen = seen.parent_path()) {
    if (is_missing(errno) || !seen.has_relative_path()) return {};
  }
  // For a copy of the program in /tmp/bin, anybody could have made /tmp/etc.
  return file.st_uid == binary.st_uid ? prefix_file : std::string();
}

}  // namespace verbscope
