// The CAs, certificate and key for many connections. libcurl would parse them again for each, which takes
// longer than the handshake.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <vector>

#include "config/http_config.h"

namespace verbscope {

class ClientTls {
 public:
  static Result<ClientTls> prepare(const ClientTlsConfig& config);

  bool apply_to(SSL_CTX* context) const;

 private:
  std::shared_ptr<X509_STORE> trusted_;
  std::vector<std::shared_ptr<X509>> chain_;  // The client's own certificate is the first.
  std::shared_ptr<EVP_PKEY> key_;
};

}  // namespace verbscope
