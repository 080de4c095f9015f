// What the server is asked, and what it answers.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace verbscope {

struct Request {
  std::string_view path;
  bool accepts_gzip = false;
  std::string_view authorization;  // The header of that name.
  std::string_view client;         // Its IP address.
};

struct Response {
  int status = 200;
  std::string_view content_type = "text/plain; charset=utf-8";
  std::string_view header;  // One more, such as "Allow: GET".
  bool gzipped = false;
  std::shared_ptr<const std::string> shared_body;  // Sent first, if there is one.
  std::string body;
};

}  // namespace verbscope
