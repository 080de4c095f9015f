#include "config/web_config.h"

#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "config/config_file.h"
#include "config/values.h"
#include "config/yaml_file.h"

namespace verbscope {
namespace {

// For a key such as `cert`, which holds the text, or `cert_file`, whose path starts at the web config's
// folder. As in exporter-toolkit, the file counts where both are given.
ReadEntry into_pem(Pem& pem, const std::string& config_path) {
  return [&pem, &config_path](const YAML::Node& key, const YAML::Node& value) {
    const std::string name = name_of_key(key);
    const std::string text =
        *parse_scalar(key, value, name, [](const auto& it) { return Result<std::string>(it); });
    if (text.empty()) return;
    if (!name.ends_with("_file")) {
      if (!pem.is_given()) pem = {.text = text, .origin = fmt::format("{} in {}", name, config_path)};
      return;
    }
    if (contains(text, "-----BEGIN"))
      refuse(key, name + " takes a path; for the text itself, leave out `_file`.");
    const std::string file = std::filesystem::path(config_path).parent_path() / text;
    pem = {.file = file, .origin = fmt::format("{} {}", name, printable(file))};
  };
}

Result<ClientAuth> parse_client_auth(std::string_view text) {
  if (text.empty()) return ClientAuth();
  if (text == "RequireClientCert") text = "RequireAnyClientCert";  // Its name in early exporters.
  constexpr std::array<ClientAuth, 5> kMeanings{{
      {},
      {.is_asked_for = true},
      {.is_asked_for = true, .is_required = true},
      {.is_asked_for = true, .is_verified = true},
      {.is_asked_for = true, .is_required = true, .is_verified = true},
  }};
  return parse_choice(text, {"NoClientCert", "RequestClientCert", "RequireAnyClientCert",
                             "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"})
      .map([&](size_t index) { return kMeanings.at(index); });
}

Result<TlsVersion> parse_tls_version(std::string_view text) {
  return parse_choice(text, {"TLS12", "TLS13"}).map([](size_t index) {
    return static_cast<TlsVersion>(index);
  });
}

// Older versions are never spoken, which is stricter than such a file asks.
Result<TlsVersion> parse_least_tls_version(std::string_view text) {
  return parse_tls_version(text == "TLS10" || text == "TLS11" ? "TLS12" : text);
}

TlsConfig read_tls(const YAML::Node& place, const YAML::Node& section, const std::string& path) {
  TlsConfig tls;
  read_section(place, section,
               {{"cert", into_pem(tls.certificate, path)},
                {"cert_file", into_pem(tls.certificate, path)},
                {"key", into_pem(tls.key, path)},
                {"key_file", into_pem(tls.key, path)},
                {"client_ca", into_pem(tls.client_ca, path)},
                {"client_ca_file", into_pem(tls.client_ca, path)},
                {"client_auth_type", into(tls.client_auth, parse_client_auth)},
                {"min_version", into(tls.min_version, parse_least_tls_version)},
                {"max_version", into(tls.max_version, parse_tls_version)},
                {"prefer_server_cipher_suites", read_idle_switch}},
               {"cipher_suites", "client_allowed_sans", "curve_preferences"});
  if (!tls.certificate.is_given() || !tls.key.is_given())
    refuse(place, "tls_server_config needs both cert_file and key_file, or cert and key.");
  if (tls.client_auth.is_verified && !tls.client_ca.is_given())
    refuse(place, "this client_auth_type needs client_ca_file, the CA that signs the clients' certificates.");
  if (tls.client_ca.is_given() && !tls.client_auth.is_verified) {
    refuse(place,
           "no client would be checked against the client CA. Set `client_auth_type: "
           "RequireAndVerifyClientCert`, or remove the CA.");
  }
  if (tls.min_version > tls.max_version) refuse(place, "min_version is above max_version; remove one.");
  return tls;
}

// As in $2y$10$ and 53 characters of salt and hash. Empty if `hash` is not of that form.
Count bcrypt_cost(std::string_view hash) {
  constexpr std::string_view kAlphabet = "./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  const bool has_version = hash.starts_with("$2a$") || hash.starts_with("$2b$") || hash.starts_with("$2y$");
  if (!has_version || hash.size() != 60 || hash.find_last_not_of(kAlphabet) != 6 || hash[6] != '$')
    return std::nullopt;
  return parse_number(hash.substr(4, 2));
}

PasswordHashes read_users(const YAML::Node& place, const YAML::Node& section) {
  // Each step doubles the time of a check, which is about a second at 14.
  constexpr uint64_t kLeastCost = 4;
  constexpr uint64_t kMostCost = 14;
  PasswordHashes users;
  for_each_entry(place, section, [&](const YAML::Node& key, const YAML::Node& value) {
    if (!key.IsScalar() || key.Scalar().empty() || contains(key.Scalar(), ":"))
      refuse(key, "write each user as `NAME: HASH`, with no colon in the name.");
    const std::string hash(value.IsScalar() ? trim(value.Scalar()) : "");
    const Count cost = bcrypt_cost(hash);
    if (!cost || *cost < kLeastCost || *cost > kMostCost) {
      refuse(key, fmt::format("this is not a bcrypt hash with a cost from {} to {}. Make one with `htpasswd "
                              "-nBC 10 NAME`, and give what follows the colon.",
                              kLeastCost, kMostCost));
    }
    if (!users.emplace(key.Scalar(), hash).second) refuse(key, "this user is set twice; keep one.");
  });
  return users;
}

void read_http(const YAML::Node& place, const YAML::Node& section) {
  read_section(place, section, {{"http2", read_idle_switch}}, {"headers"});
}

// A file that is cut short in a key or a value is noticed, because that spoils the key or value. A cut in a
// comment or an indentation leaves valid YAML.
bool ends_before_a_key(std::string_view text) {
  const std::string_view last_line = text.substr(text.find_last_of("\r\n") + 1);
  return !last_line.empty() && (trim(last_line).empty() || trim(last_line).starts_with('#'));
}

}  // namespace

Result<WebConfig> parse_web_config(const std::string& text, const std::string& path) {
  WebConfig config;
  const std::map<std::string, ReadEntry> readers{
      {"tls_server_config",
       [&](const auto& key, const auto& value) { config.tls = read_tls(key, value, path); }},
      {"basic_auth_users",
       [&](const auto& key, const auto& value) { config.users = read_users(key, value); }},
      {"http_server_config", read_http}};
  const auto read = [&](const YAML::Node& root) {
    if (root.IsScalar() || root.size() > 0) read_section(root, root, readers, {"rate_limit"});
    if (config.tls || !config.users.empty()) return;
    refuse(
        root,
        "this file asks for neither TLS nor a password, as if it were empty or cut short. Add "
        "tls_server_config or basic_auth_users. To serve anyone in plain HTTP, leave web.config.file out.");
  };
  if (const auto done = read_yaml(text, path, read); !done) return fail(done.error());
  if (!ends_before_a_key(text)) return config;
  return fail(ErrorKind::Malformed,
              fmt::format("{}:{}: the file ends within a comment or an indentation, as if it were "
                          "cut short. If it is whole, end this line with a line break.",
                          path, std::ranges::count(text, '\n') + 1));
}

Result<WebConfig> load_web_config(const std::string& path) {
  if (path == "/dev/null") return WebConfig();
  const auto text = read_document(path, kMaxConfigBytes);
  if (!text) return fail(text.error().kind, text.error().message + ". Check the path in web.config.file.");
  auto config = parse_web_config(*text, path);
  if (!config || !config->tls) return config;
  for (Pem* pem : {&config->tls->certificate, &config->tls->key, &config->tls->client_ca}) {
    if (pem->file.empty()) continue;
    auto content = read_document(pem->file, kMaxConfigBytes);
    if (!content) {
      return fail(content.error().kind,
                  fmt::format("{}. It is named in {}, and a relative path starts at that "
                              "file's folder.",
                              printable(content.error().message), path));
    }
    pem->text = std::move(*content);
  }
  return config;
}

}  // namespace verbscope
