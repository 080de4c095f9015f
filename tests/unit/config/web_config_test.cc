#include "config/web_config.h"

#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

TEST(WebConfig, WhatAsksForNothingIsPlainHttp) {
  for (const char* text :
       {"", "{}", "tls_server_config:\nbasic_auth_users:\n", "http_server_config: {http2: false}"})
    EXPECT_EQ(value_of(parse_web_config(text, "web.yaml")), WebConfig()) << text;
}

TEST(WebConfig, AUsersNameKeepsItsSpelling) {
  const std::string hash = "$2b$10$" + std::string(53, 'a');
  EXPECT_EQ(value_of(parse_web_config("basic_auth_users:\r\n  Ops-Team: " + hash + "\r\n", "web.yaml")).users,
            (PasswordHashes{{"Ops-Team", hash}}));
}

TEST(WebConfig, WhatWouldBeIgnoredIsRefusedWithItsLine) {
  const std::string tls = "tls_server_config:\n  cert_file: a\n  key_file: b\n  ";
  const std::string user = "basic_auth_users:\n  me: ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {tls + "cipher_suites: [TLS_AES_128_GCM_SHA256]", ":4: verbscope does not support cipher_suites"},
      {tls + "client_allowed_sans: [me]", ":4: verbscope does not support client_allowed_sans"},
      {tls + "curve_preferences: [X25519]", ":4: verbscope does not support curve_preferences"},
      {tls + "prefer_server_cipher_suites: true", ":4: verbscope does not support prefer_server"},
      {"rate_limit: {burst: 1}", ":1: verbscope does not support rate_limit"},
      {"http_server_config: {headers: {a: b}}", ":1: verbscope does not support headers"},
      {"http_server_config: {http2: true}", ":1: verbscope does not support HTTP/2"},
      {"tls_config: {}", ":1: unknown key \"tls_config\"; the keys here are basic_auth_users"},
      {tls + "min_version: TLS11", ":4: min_version is \"TLS11\"; write one of TLS12, TLS13"},
      {tls + "min_version: TLS13\n  max_version: TLS12", ":1: min_version is above max_version"},
      {tls + "client_auth_type: yes", ":4: client_auth_type is \"yes\"; write one of NoClientCert"},
      {tls + "client_auth_type:", ":4: client_auth_type has no value"},
      {tls + "client_auth_type: RequireAndVerifyClientCert",
       ":1: this client_auth_type needs client_ca_file"},
      {tls + "client_ca_file: c", ":1: no client would be checked"},
      {tls + "client_ca_file: c\n  client_auth_type: RequireAnyClientCert", ":1: no client would be checked"},
      {tls + "key: SECRET", ":4: key is given both as a file and as text"},
      {tls + "key_file: c", ":4: key_file is set twice"},
      {"tls_server_config: {key_file: '-----BEGIN SECRET'}", ":1: key_file takes a path"},
      {"tls_server_config: {min_version: TLS13}", ":1: tls_server_config needs both"},
      {"tls_server_config: true", ":1: expected lines of"},
      {"basic_auth_users: [me]", ":1: expected lines of"},
      {user + "SECRET", ":2: this is not a bcrypt hash"},
      {user, ":2: this is not a bcrypt hash"},
      {user + "$2y$10$" + std::string(52, 'a'), ":2: this is not a bcrypt hash"},
      {user + "$2y$15$" + std::string(53, 'a'), ":2: this is not a bcrypt hash with a cost from 4 to 14"},
      {"basic_auth_users: {'a:b': c}", ":1: write each user as"},
      {"{}\n---\nbasic_auth_users: {}", ":3: this is outside the first YAML document"},
  };
  for (const auto& [text, words] : cases) {
    EXPECT_THAT(error_of(parse_web_config(text, "web.yaml")),
                AllOf(StartsWith("malformed: web.yaml" + words), Not(HasSubstr("SECRET"))));
  }
}

}  // namespace
}  // namespace verbscope
