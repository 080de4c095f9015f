#include "collectors/base/result.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

namespace verbscope {
namespace {

Cause cause_of(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
    case ESRCH:
    case ENODEV:
    case ENXIO:
    case EINVAL:  // How sysfs and netlink say "this device has no such thing".
    case EOPNOTSUPP:
    case EPROTONOSUPPORT:
      return Cause::Absent;
    case EACCES:
    case EPERM:
    case EROFS:
      return Cause::Denied;
    default:
      return Cause::Io;
  }
}

}  // namespace

Failure fail_errno(int code, std::string_view action, std::string_view subject) {
  return fail(cause_of(code),
              fmt::format("cannot {} {}: {}", action, subject, std::generic_category().message(code)));
}

}  // namespace verbscope
