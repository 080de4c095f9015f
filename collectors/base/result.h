// A value, or the reason why there is none.
#pragma once

#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

namespace verbscope {

// Few and fixed, because a cause is a label.
enum class Cause { Absent, Denied, Malformed, Io, Stuck, Budget, Deferred, Unavailable };

struct Error {
  Cause cause = Cause::Io;
  std::string message;
  bool was_attempted = true;  // False if the read was never begun, which says nothing about how it would go.
};

template <class T>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

inline Failure fail(Cause cause, std::string message) { return Failure(Error{cause, std::move(message)}); }
inline Failure fail(const Error& error) { return Failure(error); }

inline Failure not_attempted(Cause cause, std::string message) {
  return Failure(Error{cause, std::move(message), false});
}

// A value, less the parts that could not be read.
template <class T>
struct Partial {
  T value{};
  std::vector<Error> errors;
};

// Reads "cannot ACTION SUBJECT: the system's words".
Failure fail_errno(int code, std::string_view action, std::string_view subject);

}  // namespace verbscope
