// For the sanitizers, which the tests of the whole program do not run under.
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <csignal>

#include "agent/http/server.h"
#include "tests/unit/support/checks.h"
#include "tests/unit/support/client.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

template <class T>
using OwnedByTest = std::unique_ptr<T, void (*)(T*)>;

// A key and its self-signed certificate.
std::string identity_with_serial(long serial) {
  const OwnedByTest<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const OwnedByTest<X509> certificate(X509_new(), X509_free);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate.get()), serial);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -3600);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  X509_sign(certificate.get(), key.get(), nullptr);
  const OwnedByTest<BIO> pem(BIO_new(BIO_s_mem()), BIO_free_all);
  PEM_write_bio_X509(pem.get(), certificate.get());
  PEM_write_bio_PrivateKey(pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  char* text = nullptr;
  const long length = BIO_get_mem_data(pem.get(), &text);
  return {text, static_cast<size_t>(length)};
}

// The serial number of the server's certificate, if a request was answered.
std::optional<long> serial_at(uint16_t port) {
  const OwnedByTest<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const Client client(port);
  const OwnedByTest<SSL> tls(SSL_new(context.get()), SSL_free);
  SSL_set_fd(tls.get(), client.descriptor());
  constexpr std::string_view kRequest = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";
  std::string answer(12, '\0');
  if (SSL_connect(tls.get()) != 1 || SSL_write(tls.get(), kRequest.data(), kRequest.size()) <= 0 ||
      SSL_read(tls.get(), answer.data(), 12) <= 0 || answer != "HTTP/1.1 200")
    return std::nullopt;
  return ASN1_INTEGER_get(X509_get0_serialNumber(SSL_get0_peer_certificate(tls.get())));
}

TEST(ServerTls, EveryClientIsServedWhileTheCertificateIsReplaced) {
  std::signal(SIGPIPE, SIG_IGN);
  const Tree tree;
  const std::string file = tree.write("server.pem", identity_with_serial(1));
  const auto access = value_of(WebAccess::load(
      tree.write("web.yaml", "tls_server_config: {cert_file: server.pem, key_file: server.pem}")));
  const auto server = value_of(HttpServer::start({.addresses = {{"127.0.0.1", 0}}, .access = access.get()},
                                                 [](const Request&) { return Response(); }));
  const uint16_t port = server->addresses().front().port;
  EXPECT_EQ(serial_at(port), 1);

  ASSERT_TRUE(write_atomically(file, identity_with_serial(2)));
  const auto wait_for_renewal = [&] {
    EXPECT_TRUE(eventually([&] {
      const auto serial = serial_at(port);
      EXPECT_TRUE(serial);
      return serial == 2;
    }));
  };
  const std::array clients{std::jthread(wait_for_renewal), std::jthread(wait_for_renewal),
                           std::jthread(wait_for_renewal)};
}

}  // namespace
}  // namespace verbscope
