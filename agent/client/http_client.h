// Sends many HTTP requests at once, on the caller's thread and under one deadline.
#pragma once

#include <functional>
#include <span>
#include <stop_token>

#include "base/clock.h"
#include "config/http_config.h"

namespace verbscope {

struct HttpRequest {
  std::string url;
  std::string address;  // Connected to in place of the URL's host, which is still the name for TLS.
  std::string body;     // With one it is a POST.
  std::string content_type;
};

struct HttpReply {
  int status = 0;
  std::string body;
  // Unix times of this machine. The server had the whole request no earlier than the first, and began its
  // reply no later than the second.
  double sent_at = 0;
  double received_at = 0;
};

struct HttpOptions {
  HttpConfig config;
  size_t most_reply_bytes = 0;
  TimePoint deadline;
  bool may_use_proxy = false;  // That of the environment, which is seldom a way to a cluster's own nodes.
  std::stop_token stop;
};

// An error's message is a few words in lower case, such as "no route to host". Its kind is
//   Stuck        if the deadline came first,
//   Unavailable  if the name or the address could not be reached,
//   Denied       if TLS failed,
//   Budget       if the reply was too large, and else Io.
using TakeReply = std::function<void(size_t index, Result<HttpReply>)>;

// Calls `take` once for each request, in the order of the replies. It fails only if nothing can be sent.
Result<void> send_all(std::span<const HttpRequest> requests, const HttpOptions& options,
                      const TakeReply& take);

Result<HttpReply> send_one(const HttpRequest& request, const HttpOptions& options);

// An IPv6 address gets brackets.
std::string url_host(const std::string& host);

// For a value in a URL's query, or in a form.
std::string url_encoded(std::string_view text);

}  // namespace verbscope
