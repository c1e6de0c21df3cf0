#include "tools/cordon/cli/catalog.h"

#include <algorithm>

#include "platform/base/ascii.h"
#include "tools/cordon/text/text.h"

// Each list is one string of words, because an array of pointers would need a relocation for each
// in every process of every sandbox.

namespace cordon::cli {
namespace {

// The rest of /var is logs, mail, databases and the state of services.
constexpr std::string_view kSystemPaths =
    "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /nix/store /gnu/store "
    "/home/linuxbrew/.linuxbrew /var/lib/dpkg /var/lib/rpm /var/lib/gems /var/lib/ghc "
    "/var/lib/texmf /var/lib/ca-certificates /var/cache/fontconfig";

// System trees show only what everyone may read. These are hidden even if their modes are lax.
constexpr std::string_view kSystemSecrets =
    "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd /etc/krb5.keytab "
    "/etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_dsa_key /etc/ssh/ssh_host_ecdsa_key "
    "/etc/ssh/ssh_host_ed25519_key /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt "
    "/etc/apt/auth.conf /etc/apt/auth.conf.d /etc/NetworkManager/system-connections /etc/netplan "
    "/etc/wireguard /etc/openvpn /etc/ipsec.secrets /etc/docker /etc/kubernetes /etc/rancher "
    "/etc/credstore /etc/environment";

constexpr std::string_view kSecretNames = "/**/.ssh /**/.aws /**/.gnupg /**/.netrc";

// A directory named .env is a virtual environment of Python's. The brackets spare /etc/apt, whose
// .key files are public.
constexpr std::string_view kSecretFiles =
    "/**/.env /**/.env*.local /etc/**/*_key /etc/**/key.pem /etc/**/*[-_.]key.pem "
    "/etc/**/privkey*.pem /etc/*.key /etc/[!a]*/**/*.key /etc/a[!p]*/**/*.key "
    "/etc/ap[!t]*/**/*.key";

// Under the home directory. VARIABLE=path is one that the variable may move.
constexpr std::string_view kToolchains =
    // Python
    "PYENV_ROOT=.pyenv UV_PYTHON_INSTALL_DIR=.local/share/uv/python "
    "UV_TOOL_DIR=.local/share/uv/tools .local/bin .local/lib .local/pipx .local/share/pipx "
    ".local/share/pypoetry .local/share/virtualenvs .cache/pypoetry/virtualenvs .virtualenvs "
    "miniconda3 anaconda3 miniforge3 .conda/envs "
    // JavaScript
    "NVM_DIR=.nvm VOLTA_HOME=.volta .local/share/fnm .local/share/pnpm .npm-global .bun .deno/bin "
    // Rust and Go
    "RUSTUP_HOME=.rustup CARGO_HOME=.cargo go/bin go/pkg/mod "
    // The JVM
    "SDKMAN_DIR=.sdkman .jdks .m2/repository "
    // Others, and managers of many
    "RBENV_ROOT=.rbenv .rvm .gem .local/share/gem .ghcup .opam .elan .juliaup .julia/juliaup "
    "ASDF_DATA_DIR=.asdf .tool-versions MISE_DATA_DIR=.local/share/mise .nix-profile";

constexpr std::string_view kVersionVariables = "PYENV_VERSION RUSTUP_TOOLCHAIN RBENV_VERSION";

// Each is a toolchain as above, or a plain directory of home, and then a path in it. A * stands
// for each name in a directory.
constexpr std::string_view kCredentials =
    "CARGO_HOME=.cargo:credentials CARGO_HOME=.cargo:credentials.toml NVM_DIR=.nvm:.npmrc "
    ".npm-global:etc/npmrc .gem:credentials .local/share/gem:credentials .rvm:user "
    ".local/share/uv:credentials miniconda3:.condarc anaconda3:.condarc miniforge3:.condarc "
    "NVM_DIR=.nvm:versions/*/*/etc/npmrc VOLTA_HOME=.volta:tools/image/node/*/etc/npmrc "
    ".local/share/fnm:node-versions/*/installation/etc/npmrc .local/share/pnpm:nodejs/*/etc/npmrc "
    "ASDF_DATA_DIR=.asdf:installs/nodejs/*/etc/npmrc "
    "MISE_DATA_DIR=.local/share/mise:installs/node/*/etc/npmrc";

// Cargo also takes tokens from its settings, which it needs otherwise.
constexpr std::string_view kCargoSettings =
    "CARGO_HOME=.cargo:config CARGO_HOME=.cargo:config.toml";

// Under the home directory. No sandbox gets these unasked, so there is nothing in them to hide.
constexpr std::string_view kPrivatePlaces =
    ".ssh .gnupg .aws .azure .kube .docker .config .password-store .pki .mozilla .thunderbird "
    ".local/share/keyrings .m2/settings.xml .gradle/gradle.properties .cache/huggingface";

struct Place {
  std::string usual;
  std::string variable;
  std::string moved;  // Empty unless the variable names another place.
};

Place locate(const HostView& host, const std::string& home, std::string_view word) {
  const auto parts = split(word, '=');
  Place place{.usual = join_path(home, parts.back())};
  if (parts.size() == 1) return place;
  place.variable = parts[0];
  const std::string value = host.caller().variable(place.variable);
  if (value.starts_with('/') && normal_path(value) != place.usual) place.moved = value;
  return place;
}

// Adds the paths that `pattern` stands for in `directory`, and those that they are links to.
void expand(const HostView& host, const std::string& directory, std::string_view pattern,
            std::vector<std::string>& files) {
  const auto found = host.resolve(directory);
  if (!found.ok()) return;
  const size_t star = pattern.find("*/");
  if (star == std::string_view::npos) {
    files.push_back(join_path(found->path, pattern));
    if (const auto file = host.resolve(files.back()); file.ok()) files.push_back(file->path);
    return;
  }
  const std::string parent = join_path(found->path, pattern.substr(0, star));
  for (const std::string& name : host.list(normal_path(parent)).value_or({})) {
    expand(host, join_path(parent, name), pattern.substr(star + 2), files);
  }
}

// Where the files in a list like kCredentials would be.
std::vector<std::string> files_in(const HostView& host, const std::string& home,
                                  std::string_view list) {
  std::vector<std::string> files;
  for (const std::string_view word : split(list, ' ')) {
    const auto parts = split(word, ':');
    const Place place = locate(host, home, parts[0]);
    expand(host, place.usual, parts[1], files);
    expand(host, place.moved, parts[1], files);
  }
  std::sort(files.begin(), files.end());
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

bool sets_a_token(std::string_view toml) {
  for (const std::string_view line : lines(toml)) {
    const auto pieces = split(line, '=');
    for (size_t i = 0; i + 1 < pieces.size(); ++i) {
      if (trim(pieces[i]).ends_with("token")) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::string> system_paths() {
  const auto words = split(kSystemPaths, ' ');
  return {words.begin(), words.end()};
}

Toolchains find_toolchains(const HostView& host, const std::string& home) {
  Toolchains toolchains;
  for (const std::string_view word : split(kToolchains, ' ')) {
    const Place place = locate(host, home, word);
    toolchains.paths.push_back(place.moved.empty() ? place.usual : place.moved);
    if (!place.moved.empty()) toolchains.variables[place.variable] = place.moved;
  }
  for (const std::string_view name : split(kVersionVariables, ' ')) {
    const std::string value = host.caller().variable(name);
    if (!value.empty()) toolchains.variables.emplace(name, value);
  }
  return toolchains;
}

std::vector<std::string> secret_paths(const HostView& host, const std::string& home) {
  std::vector<std::string> secrets = files_in(host, home, kCredentials);
  for (std::string& file : files_in(host, home, kCargoSettings)) {
    if (sets_a_token(host.text_of(file))) secrets.push_back(std::move(file));
  }
  for (const std::string_view path : split(kSystemSecrets, ' ')) secrets.emplace_back(path);
  return secrets;
}

std::vector<SecretPattern> secret_patterns() {
  std::vector<SecretPattern> patterns;
  for (const std::string_view list : {kSecretNames, kSystemSecrets, kSecretFiles}) {
    for (const std::string_view word : split(list, ' '))
      patterns.push_back({word, list == kSecretFiles});
  }
  return patterns;
}

std::string shelf_directory(const HostView& host) {
  const Caller& caller = host.caller();
  std::string state = caller.variable("XDG_STATE_HOME");
  if (!state.starts_with('/')) {
    // A home such as /nonexistent is meant to stay so.
    const std::string home = caller.variable("HOME");
    if (!home.starts_with('/') || !host.resolve(home).ok()) return "";
    state = join_path(home, ".local/state");
  }
  return join_path(state, "cordon/layers");
}

bool is_sensitive(const HostView& host, const std::string& home, const std::string& path) {
  std::vector<std::string> places = secret_paths(host, home);
  for (const std::string_view place : split(kPrivatePlaces, ' ')) expand(host, home, place, places);
  return is_within(home, path) ||
         std::any_of(places.begin(), places.end(), [&](const std::string& place) {
           return is_within(place, path) || is_within(path, place);
         });
}

}  // namespace cordon::cli
