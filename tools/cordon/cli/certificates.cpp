#include "tools/cordon/cli/certificates.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// Each names a file or a directory. SSL_CERT_DIR may be a list.
constexpr std::string_view kVariables =
    "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO GIT_SSL_CAPATH "
    "REQUESTS_CA_BUNDLE PIP_CERT HTTPLIB2_CA_CERTS NODE_EXTRA_CA_CERTS NPM_CONFIG_CAFILE "
    "npm_config_cafile YARN_HTTPS_CA_FILE_PATH DENO_CERT CARGO_HTTP_CAINFO BUNDLE_SSL_CA_CERT "
    "COMPOSER_CAFILE HEX_CACERTS_PATH PERL_LWP_SSL_CA_FILE AWS_CA_BUNDLE "
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH";

constexpr const char* kPlace = "/run/cordon/certificates";

// The copies travel in one message. A system's whole store is 150 files, and 450 KiB.
constexpr size_t kMaxTotalSize = 4 * kMiB;
constexpr size_t kMaxFiles = 2000;

bool is_public_label(std::string_view label) {
  return label == "CERTIFICATE" || label == "TRUSTED CERTIFICATE" || label == "X509 CERTIFICATE" ||
         label == "X509 CRL";
}

// The whole PEM blocks of `text` that are public. Base64 has no hyphen, so the first one after a
// block's heading must start its end: a block that was cut short cannot take in the next.
std::string public_blocks(std::string_view text) {
  constexpr std::string_view kBegin = "-----BEGIN ";
  std::string kept;
  for (size_t start = text.find(kBegin); start != std::string_view::npos;
       start = text.find(kBegin)) {
    text.remove_prefix(start + kBegin.size());
    const std::string_view label = text.substr(0, text.find('-'));
    if (!is_public_label(label) || !text.substr(label.size()).starts_with("-----")) continue;
    const std::string_view rest = text.substr(label.size() + 5);
    const std::string_view body = rest.substr(0, rest.find('-'));
    if (!rest.substr(body.size()).starts_with(fmt::format("-----END {}-----", label))) continue;
    kept += fmt::format("{0}{1}-----{2}-----END {1}-----\n", kBegin, label, body);
  }
  return kept;
}

// OpenSSL finds a certificate in a directory under a name such as 5ed36f99.0.
bool is_hashed_name(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == 8 && name[8] == '.';
}

class Copier {
 public:
  Copier(Layout& layout, const HostView& host) : layout_(layout), host_(host) {}

  // Returns the copy's path in the sandbox.
  Outcome<std::string> copy(std::string_view path) {
    const Resolved source = TRY(host_.resolve(path).context(path));
    if (const auto known = copies_.find(source.path); known != copies_.end()) return known->second;

    std::string name = std::to_string(copies_.size());
    if (source.facts.is_directory()) {
      const Files files = read_directory(source.path, TRY(host_.list(source.path).context(path)));
      TRY(add(join_path(kPlace, name), files));
    } else {
      const std::string text = public_blocks(host_.text_of(source.path));
      if (text.empty()) return Failure{fmt::format("{} has no PEM certificate to read", path)};
      name += ".pem";
      TRY(add(kPlace, {{name, text}}));
    }
    return copies_[source.path] = join_path(kPlace, name);
  }

 private:
  using Files = std::map<std::string, std::string>;  // Text by name.

  // Some programs read every file, whatever its name, so a certificate with no hashed name is kept.
  [[nodiscard]] Files read_directory(const std::string& path,
                                     std::vector<std::string> names) const {
    std::partition(names.begin(), names.end(), is_hashed_name);
    Files files;
    std::set<std::string> seen;
    for (const std::string& name : names) {
      const auto file = host_.resolve(join_path(path, name));
      if (!file.ok() || (!seen.insert(file->path).second && !is_hashed_name(name))) continue;
      std::string text = public_blocks(host_.text_of(file->path));
      if (!text.empty()) files[name] = std::move(text);
    }
    return files;
  }

  Outcome<void> add(const std::string& directory, const Files& files) {
    size_t size = size_;
    for (const auto& [name, text] : files) size += text.size();
    if (size > kMaxTotalSize || count_ + files.size() > kMaxFiles) {
      return Failure{fmt::format("the certificates come to over {} MiB or {} files",
                                 kMaxTotalSize / kMiB, kMaxFiles)};
    }
    layout_.add({kPlace, control::Tmpfs{{0755}}, true});
    // A volume has precedence over all that is beneath it.
    if (!layout_.has_entry_at(kPlace)) return Failure{fmt::format("a mount covers {}", kPlace)};
    if (directory != kPlace) layout_.add({directory, control::Directory{}});
    for (const auto& [name, text] : files) {
      layout_.add({join_path(directory, name), control::TextFile{text, {0444}}});
    }
    size_ = size;
    count_ += files.size();
    return {};
  }

  Layout& layout_;
  const HostView& host_;
  std::map<std::string, std::string> copies_;  // By the host's path.
  size_t size_ = 0;
  size_t count_ = 0;
};

}  // namespace

Environment add_certificates(Layout& layout, const HostView& host,
                             std::vector<std::string>& warnings) {
  Copier copier(layout, host);
  Environment variables;
  for (const std::string_view name : split(kVariables, ' ')) {
    const std::string value = host.caller().variable(name);
    std::string copies;
    for (const std::string_view path : split(value, name == "SSL_CERT_DIR" ? ':' : '\0')) {
      if (path.empty()) continue;
      const auto copy = copier.copy(path);
      if (copy.ok()) {
        copies += (copies.empty() ? "" : ":") + *copy;
      } else {
        warnings.push_back(fmt::format("{} is not passed on: {}", name, copy.error().message));
      }
    }
    if (!copies.empty()) variables.emplace(name, copies);
  }
  return variables;
}

}  // namespace cordon::cli
