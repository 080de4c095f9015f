#include "config/http_config.h"

#include "tests/unit/support/checks.h"
#include "tests/unit/support/tree.h"

namespace verbscope {
namespace {

class HttpConfigFile : public testing::Test {
 protected:
  Result<HttpConfig> load(const std::string& text) const {
    return load_http_config(tree_.write("etc/http.yaml", text));
  }

  Tree tree_;
};

TEST_F(HttpConfigFile, MayAskForNothing) {
  EXPECT_EQ(value_of(load_http_config("")), HttpConfig());
  for (const char* text : {"", "{}", "follow_redirects: false\nenable_http2: true", "bearer_token: ''"})
    EXPECT_EQ(value_of(load(text)), HttpConfig()) << text;
  EXPECT_THAT(error_of(load_http_config(tree_.path("none"))),
              HasSubstr("Check the path in http.config.file"));
}

TEST_F(HttpConfigFile, NamesFilesFromItsOwnFolder) {
  for (const std::string name : {"user", "password", "ca", "cert", "key", "tenant"})
    tree_.write("etc/" + name, "the " + name + "\n");
  const HttpConfig wanted{.has_tls = true,
                          .tls = {"the ca", "the cert", "the key", "agent.example", true, true},
                          .basic_auth = BasicAuth{"the user", "the password"},
                          .headers = {"X-Scope-OrgID: a", "X-Scope-OrgID: b", "X-Scope-OrgID: the tenant"}};
  EXPECT_EQ(value_of(load(R"(
basic_auth: {username_file: user, password_file: password}
tls_config: {ca_file: ca, cert_file: cert, key_file: key, server_name: agent.example,
             insecure_skip_verify: true, min_version: TLS13}
http_headers:
  X-Scope-OrgID: {values: [a], secrets: [b], files: [tenant]})")),
            wanted);
}

TEST_F(HttpConfigFile, TakesATokenInEachOfItsForms) {
  const std::string file = tree_.write("token", "abc\n");
  for (const std::string& text : {std::string("bearer_token: abc"), "bearer_token_file: " + file,
                                  std::string("authorization: {credentials: abc}"),
                                  std::string("authorization: {credentials_file: ../token}")})
    EXPECT_THAT(value_of(load(text)).headers, ElementsAre("Authorization: Bearer abc")) << text;
  EXPECT_THAT(value_of(load("authorization: {type: Key, credentials: abc}")).headers,
              ElementsAre("Authorization: Key abc"));
}

TEST_F(HttpConfigFile, AsksForHttpsOnlyWithATlsSection) {
  EXPECT_TRUE(value_of(load("tls_config: {}")).has_tls);
  EXPECT_FALSE(value_of(load("basic_auth: {username: me}")).has_tls);
}

TEST_F(HttpConfigFile, IsRefusedByLineAndWithoutItsSecrets) {
  tree_.write("etc/empty", "\n");
  tree_.write("etc/secret", "hunter2");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"oauth2: {client_secret: hunter2}", "does not support oauth2"},
      {"proxy_url: http://me:hunter2@proxy", "does not support proxy_url"},
      {"tls_server_config: {key: hunter2}", "unknown key \"tls_server_config\""},
      {"follow_redirects: true", "follows no redirects"},
      {"basic_auth: {password: hunter2}", "needs a username"},
      {"basic_auth: {username: me, password:hunter2}", "unknown key \"password:"},
      {"basic_auth: {username: me, password: hunter2, password_file: secret}", "keep one"},
      {"basic_auth: {username: me, password_file: none}", "starts at this file's folder"},
      {"{basic_auth: {username: me}, bearer_token: hunter2}", "keep only one of"},
      {"bearer_token_file: empty", "is empty"},
      {R"(bearer_token: "hunter2\r\nHost: other")", "line break"},
      {"authorization: {type: Basic, credentials: hunter2}", "use basic_auth"},
      {"authorization: {type: Bearer}", "needs credentials"},
      {"tls_config: {key: hunter2}", "needs both"},
      {"tls_config: {key_file: -----BEGIN hunter2}", "takes a path"},
      {"tls_config: {server_name: a/b}", "write a host name"},
      {"http_headers: {Authorization: {secrets: [hunter2]}}", "sets the header Authorization itself"},
      {"http_headers: {X-Key: {secrets: hunter2}}", "is a list"}};
  for (const auto& [text, words] : cases) {
    EXPECT_THAT(error_of(load("# A remark\n" + text)),
                AllOf(HasSubstr("http.yaml:2: "), HasSubstr(words), Not(HasSubstr("hunter2"))));
  }
}

}  // namespace
}  // namespace verbscope
