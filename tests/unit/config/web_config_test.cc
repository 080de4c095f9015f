#include "config/web_config.h"

#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

std::string users_section() { return "basic_auth_users:\n  me: $2b$10$" + std::string(53, 'a') + "\n"; }

TEST(WebConfig, OnlyDevNullMayAskForNothing) {
  for (const char* text : {"", "\n", "# Managed by Ansible\n", "---\n", "{}", "[]", "null",
                           "http_server_config: {http2: false}"})
    EXPECT_THAT(error_of(parse_web_config(text, "web.yaml")), HasSubstr("neither TLS nor a password"))
        << text;
  EXPECT_EQ(value_of(load_web_config("/dev/null")), WebConfig());
}

TEST(WebConfig, AnEmptySectionIsRefusedAlsoBesideAFullOne) {
  const std::string tls = "tls_server_config: {cert_file: a, key_file: b}\n";
  for (const std::string& text :
       {tls + "basic_auth_users:\n", tls + "basic_auth_users: {}\n", tls + "http_server_config:\n",
        users_section() + "tls_server_config:\n", users_section() + "tls_server_config: {}"})
    EXPECT_THAT(error_of(parse_web_config(text, "web.yaml")), HasSubstr("has nothing in it")) << text;
}

TEST(WebConfig, ACutPassesOnlyWhereItLeavesAWholeFile) {
  const std::string users = "# Who may scrape\n" + users_section();
  const std::string remark = "  # More to come\n";
  const std::string text =
      users + remark + "tls_server_config:\n  min_version: TLS13\n  cert_file: a\n  key_file: b";
  std::vector<size_t> passed;
  for (size_t size = 0; size <= text.size(); ++size) {
    if (parse_web_config(text.substr(0, size), "web.yaml")) passed.push_back(size);
    // A crash can leave a file at its full length, with zeros in place of its end.
    EXPECT_FALSE(parse_web_config(text.substr(0, size) + std::string(64, '\0'), "web.yaml")) << size;
  }
  EXPECT_THAT(passed, ElementsAre(users.size() - 1, users.size(), users.size() + remark.size(), text.size()));
}

TEST(WebConfig, ACommentEndsAtAnyLineEnd) {
  const std::string text =
      "tls_server_config: {cert_file: a, key_file: b}\r\n# Passwords\r" + users_section();
  EXPECT_THAT(value_of(parse_web_config(text, "web.yaml")).users, SizeIs(1));
}

TEST(WebConfig, WhatExporterToolkitTakesAndOpensNothingIsTaken) {
  const std::string tls = "tls_server_config:\n  cert_file: a\n  key_file: b\n";
  const WebConfig wanted = value_of(parse_web_config(tls, "web.yaml"));
  for (const std::string& text :
       {tls + "  cert: TEXT\n", tls + "  min_version: TLS10\n", tls + "  prefer_server_cipher_suites: true\n",
        tls + "http_server_config: {http2: true}\n",
        std::string("tls_server_config: {key: TEXT, key_file: b, cert_file: a}")})
    EXPECT_EQ(value_of(parse_web_config(text, "web.yaml")), wanted) << text;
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
      {"rate_limit: {burst: 1}", ":1: verbscope does not support rate_limit"},
      {"http_server_config: {headers: {a: b}}", ":1: verbscope does not support headers"},
      {"http_server_config: {http2: maybe}", ":1: http2 is \"maybe\""},
      {"tls_config: {}", ":1: unknown key \"tls_config\"; the keys here are basic_auth_users"},
      {tls + "max_version: TLS11", ":4: max_version is \"TLS11\"; write one of TLS12, TLS13"},
      {tls + "min_version: TLS13\n  max_version: TLS12", ":1: min_version is above max_version"},
      {tls + "client_auth_type: yes", ":4: client_auth_type is \"yes\"; write one of NoClientCert"},
      {tls + "client_auth_type:", ":4: client_auth_type has no value"},
      {tls + "client_auth_type: RequireAndVerifyClientCert",
       ":1: this client_auth_type needs client_ca_file"},
      {tls + "client_ca_file: c", ":1: no client would be checked"},
      {tls + "client_ca_file: c\n  client_auth_type: RequireAnyClientCert", ":1: no client would be checked"},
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
