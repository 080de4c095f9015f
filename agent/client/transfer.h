// One try at one request, as a handle of libcurl.
#pragma once

#include <array>
#include <memory>

#include "agent/client/client_tls.h"
#include "agent/client/http_client.h"
#include "agent/client/libcurl.h"

namespace verbscope {

// All that it is given must outlive it.
class Transfer {
 public:
  Transfer(const Libcurl& curl, CURLM* multi, const HttpOptions& options);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  // `tls` is needed for a URL with https.
  Result<void> start(const HttpRequest& request, ClientTls* tls);
  // Once libcurl says that it is done.
  Result<HttpReply> finish(CURLcode code);

  CURL* handle() const { return handle_; }
  bool is_looking_up() const { return is_looking_up_; }
  bool has_heard() const { return header_bytes_ > 0; }
  bool lacked_thread() const;
  // What it was still waiting for.
  Error lateness() const;

 private:
  using List = std::unique_ptr<curl_slist, decltype(Libcurl::slist_free_all)>;

  template <class Value>
  void set(CURLoption option, Value value) {
    if (curl_.easy_setopt(handle_, option, value) != CURLE_OK) is_set_up_ = false;
  }
  void append(List& list, const std::string& line);
  Result<void> set_destination(const HttpRequest& request);
  void set_tls(ClientTls* tls);
  void set_callbacks();
  Error tls_error(CURLcode code) const;
  Error error_of(CURLcode code) const;

  const Libcurl& curl_;
  CURLM* multi_;
  const HttpOptions& options_;
  CURL* handle_;
  List headers_;
  List connect_to_;
  std::array<char, CURL_ERROR_SIZE> error_text_{};
  HttpReply reply_;
  size_t header_bytes_ = 0;
  bool is_set_up_ = true;
  bool is_looking_up_ = false;
  bool is_too_large_ = false;
};

}  // namespace verbscope
