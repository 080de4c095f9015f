#include "agent/client/transfer.h"

#include <fmt/core.h>

#include <system_error>

#include "agent/version.h"
#include "base/text.h"

namespace verbscope {
namespace {

constexpr size_t kMostHeaderBytes = size_t{64} << 10;

}  // namespace

Transfer::Transfer(const Libcurl& curl, CURLM* multi, const HttpOptions& options)
    : curl_(curl),
      multi_(multi),
      options_(options),
      handle_(curl.easy_init()),
      headers_(nullptr, curl.slist_free_all),
      connect_to_(nullptr, curl.slist_free_all) {}

Transfer::~Transfer() {
  curl_.multi_remove_handle(multi_, handle_);
  curl_.easy_cleanup(handle_);
}

void Transfer::append(List& list, const std::string& line) {
  curl_slist* head = curl_.slist_append(list.get(), line.c_str());
  if (head == nullptr) is_set_up_ = false;
  if (!list) list.reset(head);
}

Result<void> Transfer::set_destination(const HttpRequest& request) {
  const std::unique_ptr<CURLU, decltype(curl_.url_cleanup)> url(curl_.url(), curl_.url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_.url_get(url.get(), which, &text, 0);
    std::string copy = text == nullptr ? "" : text;
    curl_.free(text);
    return copy;
  };
  if (curl_.url_set(url.get(), CURLUPART_URL, request.url.c_str(), 0) != CURLUE_OK)
    return fail(ErrorKind::Unavailable, "not a valid host name or port");

  std::string peer = request.address;
  // libcurl checks a certificate only against the URL's host, so the two names change places.
  if (const std::string& name = options_.config.tls.server_name;
      !name.empty() && part(CURLUPART_SCHEME) == "https") {
    const std::string port = part(CURLUPART_PORT);
    append(headers_, fmt::format("Host: {}{}{}", part(CURLUPART_HOST), port.empty() ? "" : ":", port));
    if (peer.empty()) peer = part(CURLUPART_HOST);
    if (curl_.url_set(url.get(), CURLUPART_HOST, url_host(name).c_str(), 0) != CURLUE_OK)
      return fail(ErrorKind::Denied, "server_name is not a host name");
  }
  if (!peer.empty()) append(connect_to_, fmt::format("::{}:", url_host(peer)));
  set(CURLOPT_URL, part(CURLUPART_URL).c_str());
  set(CURLOPT_CONNECT_TO, connect_to_.get());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  if (!options_.may_use_proxy) set(CURLOPT_PROXY, "");
  return {};
}

void Transfer::set_tls(ClientTls* tls) {
  const ClientTlsConfig& config = options_.config.tls;
  set(CURLOPT_CAINFO, nullptr);
  set(CURLOPT_CAPATH, nullptr);
  set(CURLOPT_SSL_VERIFYPEER, config.skips_verification ? 0L : 1L);
  set(CURLOPT_SSL_VERIFYHOST, config.skips_verification ? 0L : 2L);
  set(CURLOPT_SSLVERSION, long{config.needs_tls13 ? CURL_SSLVERSION_TLSv1_3 : CURL_SSLVERSION_TLSv1_2});
  set(CURLOPT_SSL_SESSIONID_CACHE, 0L);
  set(CURLOPT_SSL_CTX_DATA, tls);
  set(
      CURLOPT_SSL_CTX_FUNCTION, +[](CURL* /*handle*/, void* context, void* data) {
        return static_cast<ClientTls*>(data)->apply_to(static_cast<SSL_CTX*>(context))
                   ? CURLE_OK
                   : CURLE_SSL_CERTPROBLEM;
      });
}

void Transfer::set_callbacks() {
  for (const CURLoption data :
       {CURLOPT_SOCKOPTDATA, CURLOPT_PREREQDATA, CURLOPT_HEADERDATA, CURLOPT_WRITEDATA})
    set(data, this);
  set(
      CURLOPT_SOCKOPTFUNCTION, +[](void* data, curl_socket_t /*socket*/, curlsocktype /*purpose*/) {
        static_cast<Transfer*>(data)->is_looking_up_ = false;
        return CURL_SOCKOPT_OK;
      });
  set(
      CURLOPT_PREREQFUNCTION,
      +[](void* data, char* /*peer*/, char* /*local*/, int /*peer_port*/, int /*local_port*/) {
        static_cast<Transfer*>(data)->reply_.sent_at = unix_time();
        return CURL_PREREQFUNC_OK;
      });
  set(
      CURLOPT_HEADERFUNCTION, +[](char* /*line*/, size_t /*one*/, size_t size, void* data) {
        Transfer& self = *static_cast<Transfer*>(data);
        if (self.reply_.sent_at == 0) return size;  // It is a proxy's.
        if (!self.has_heard()) self.reply_.received_at = unix_time();
        self.header_bytes_ += size;
        self.is_too_large_ = self.header_bytes_ > kMostHeaderBytes;
        return self.is_too_large_ ? 0 : size;
      });
  set(
      CURLOPT_WRITEFUNCTION, +[](char* bytes, size_t /*one*/, size_t size, void* data) -> size_t {
        Transfer& self = *static_cast<Transfer*>(data);
        self.is_too_large_ = self.reply_.body.size() + size > self.options_.most_reply_bytes;
        if (self.is_too_large_) return 0;
        self.reply_.body.append(bytes, size);
        return size;
      });
}

Result<void> Transfer::start(const HttpRequest& request, ClientTls* tls) {
  if (auto aimed = set_destination(request); !aimed) return aimed;
  is_looking_up_ = request.address.empty();
  set(CURLOPT_ERRORBUFFER, error_text_.data());
  set(CURLOPT_NOSIGNAL, 1L);
  // Without it, libcurl waits for the thread of a look-up that hangs, whatever the deadline.
  set(CURLOPT_QUICK_EXIT, 1L);
  set(CURLOPT_FORBID_REUSE, 1L);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_USERAGENT, fmt::format("verbscope/{}", kVersion).c_str());
  set_callbacks();
  if (tls != nullptr) set_tls(tls);

  if (const auto& auth = options_.config.basic_auth) {
    set(CURLOPT_USERNAME, auth->user.c_str());
    set(CURLOPT_PASSWORD, auth->password.c_str());
  }
  for (const std::string& header : options_.config.headers) append(headers_, header);
  if (!request.body.empty()) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.data());
    if (!request.content_type.empty()) append(headers_, "Content-Type: " + request.content_type);
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
  if (is_set_up_ && curl_.multi_add_handle(multi_, handle_) == CURLM_OK) return {};
  return fail(ErrorKind::Io, "libcurl did not take the request");
}

// libcurl has one code for several of these, and only its words tell them apart.
Error Transfer::tls_error(CURLcode code) const {
  const std::string words = lower_case(error_text_.data());
  const auto denied = [](const char* message) { return Error{ErrorKind::Denied, message}; };
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    if (contains(words, "expired")) return denied("its certificate has expired");
    if (contains(words, "not yet valid")) return denied("its certificate is not yet valid");
    if (contains(words, "subject name"))
      return denied("its certificate is for another name; see server_name");
    return denied("its certificate is not from a trusted CA; see ca_file");
  }
  if (code == CURLE_SSL_CERTPROBLEM) return denied("the certificate in cert_file is too weak for TLS");
  if (contains(words, "wrong version number")) return denied("it does not speak TLS");
  if (contains(words, "alert") && (contains(words, "certificate") || contains(words, "unknown ca"))) {
    return denied(options_.config.tls.certificate.empty() ? "it wants a client certificate; see cert_file"
                                                          : "it refused the client certificate");
  }
  return denied("the TLS handshake failed");
}

Error Transfer::error_of(CURLcode code) const {
  if (is_too_large_) return {ErrorKind::Budget, "its reply is too large"};
  long system_error = 0;
  curl_.easy_getinfo(handle_, CURLINFO_OS_ERRNO, &system_error);
  const std::string system_words =
      lower_case(std::generic_category().message(static_cast<int>(system_error)));
  switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
      if (lacked_thread()) return {ErrorKind::Io, "no thread could be started to look up its name"};
      return {ErrorKind::Unavailable, "unknown host name"};
    case CURLE_COULDNT_RESOLVE_PROXY:
      return {ErrorKind::Unavailable, "the proxy's host name is unknown"};
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
      return {ErrorKind::Unavailable, system_error == 0 ? "cannot connect" : system_words};
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SSL_CERTPROBLEM:
      return tls_error(code);
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
      // In TLS 1.3, a client hears that its certificate was refused only after its own handshake.
      if (contains(error_text_.data(), "alert")) return tls_error(code);
      [[fallthrough]];
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
      return {ErrorKind::Io, has_heard() ? "its reply was cut short" : "it hung up without a reply"};
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
      return {ErrorKind::Io, "it does not speak HTTP"};
    default:
      return {ErrorKind::Io, lower_case(curl_.easy_strerror(code))};
  }
}

Result<HttpReply> Transfer::finish(CURLcode code) {
  if (code != CURLE_OK) return fail(error_of(code));
  long status = 0;
  curl_.easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &status);
  reply_.status = static_cast<int>(status);
  return std::move(reply_);
}

bool Transfer::lacked_thread() const { return contains(error_text_.data(), "thread failed to start"); }

Error Transfer::lateness() const {
  if (is_looking_up_) return {ErrorKind::Stuck, "its name was not resolved in time"};
  return {ErrorKind::Stuck, reply_.sent_at == 0 ? "no connection in time" : "no answer in time"};
}

}  // namespace verbscope
