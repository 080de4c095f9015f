#include "agent/client/client_tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <span>

namespace verbscope {
namespace {

std::shared_ptr<BIO> pem_stream(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Without it, OpenSSL would ask on the terminal.
int give_no_passphrase(char* /*buffer*/, int /*size*/, int /*is_writing*/, void* /*data*/) { return -1; }

std::vector<std::shared_ptr<X509>> certificates_in(const std::string& text) {
  std::vector<std::shared_ptr<X509>> certificates;
  const auto stream = pem_stream(text);
  while (X509* next = PEM_read_bio_X509(stream.get(), nullptr, give_no_passphrase, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();  // The end of the text counts as one.
  return certificates;
}

// The bundled OpenSSL is Debian's, and does not know where other systems keep their CAs.
void trust_system(X509_STORE* store) {
  X509_STORE_set_default_paths(store);
  for (const char* file :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (X509_STORE_load_file(store, file) == 1) break;
  }
  ERR_clear_error();
}

Unexpected bad_tls_config(std::string_view fault) {
  ERR_clear_error();
  return fail(ErrorKind::Malformed, "cannot set up TLS: " + std::string(fault));
}

}  // namespace

Result<ClientTls> ClientTls::prepare(const ClientTlsConfig& config) {
  ClientTls tls;
  tls.trusted_ = {X509_STORE_new(), X509_STORE_free};
  // As in Go, a certificate that is trusted need not be a root.
  X509_STORE_set_flags(tls.trusted_.get(), X509_V_FLAG_PARTIAL_CHAIN);
  const auto authorities = certificates_in(config.ca);
  for (const auto& authority : authorities) X509_STORE_add_cert(tls.trusted_.get(), authority.get());
  if (authorities.empty() && !config.ca.empty())
    return bad_tls_config("the CA's file holds no certificate. Give ca_file one in PEM form.");
  if (authorities.empty() && !config.skips_verification) trust_system(tls.trusted_.get());
  if (config.certificate.empty()) return tls;

  tls.chain_ = certificates_in(config.certificate);
  if (tls.chain_.empty()) return bad_tls_config("cert_file holds no certificate. Give one in PEM form.");
  tls.key_ = {PEM_read_bio_PrivateKey(pem_stream(config.key).get(), nullptr, give_no_passphrase, nullptr),
              EVP_PKEY_free};
  if (!tls.key_) return bad_tls_config("key_file holds no key. Give one in PEM form, with no passphrase.");
  if (X509_check_private_key(tls.chain_.front().get(), tls.key_.get()) != 1)
    return bad_tls_config("key_file is not the key of cert_file. Give two that belong together.");
  return tls;
}

bool ClientTls::apply_to(SSL_CTX* context) const {
  if (SSL_CTX_set1_verify_cert_store(context, trusted_.get()) != 1) return false;
  if (chain_.empty()) return true;
  return SSL_CTX_use_certificate(context, chain_.front().get()) == 1 &&
         SSL_CTX_use_PrivateKey(context, key_.get()) == 1 &&
         std::ranges::all_of(std::span(chain_).subspan(1), [&](const auto& issuer) {
           return SSL_CTX_add1_chain_cert(context, issuer.get()) == 1;
         });
}

}  // namespace verbscope
