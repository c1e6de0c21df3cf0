#include "tools/cordon/image/manifest.h"

#include <algorithm>

#include "platform/base/encodings.h"
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/oci/json/json.h"

namespace cordon::image {
namespace {

using oci::Field;

constexpr std::string_view kBlobs = "blobs/sha256/";
constexpr size_t kMaxLayers = 512;

Outcome<UniqueFd> open_part(int directory, const std::string& path) {
  return layer::open_regular(directory, path).context("cannot read its " + path);
}

Outcome<void> check_digest(int directory, const std::string& path) {
  if (!path.starts_with(kBlobs)) return {};
  const UniqueFd file = TRY(open_part(directory, path));
  const std::string digest = TRY(sha256_of_file(file.get()).context("cannot read its " + path));
  if (to_hex(digest) != path.substr(kBlobs.size())) return Failure{"its " + path + " is damaged"};
  return {};
}

Outcome<std::string> read_text(int directory, const std::string& path) {
  TRY(check_digest(directory, path));
  const UniqueFd file = TRY(open_part(directory, path));
  return layer::read_all(file.get(), Field::kMaxSize).context("cannot read its " + path);
}

std::string path_of(const Field& descriptor) {
  constexpr std::string_view kAlgorithm = "sha256:";
  const std::string digest = descriptor["digest"].text();
  if (digest.starts_with(kAlgorithm)) return std::string(kBlobs) + digest.substr(kAlgorithm.size());
  descriptor["digest"].refuse("expected a SHA-256 digest");
  return "";
}

bool is_for_this_machine(const Field& platform) {
  return !platform["architecture"].exists() ||
         (platform["architecture"].text() == "amd64" && platform["os"].text() == "linux");
}

Outcome<Field> only_one(std::vector<Field> images) {
  if (images.empty()) return Failure{"it holds no image for linux/amd64"};
  if (images.size() > 1) return Failure{"it holds several images; save one alone"};
  return images.front();
}

Outcome<Manifest> read_saved(int directory) {
  const std::string list = TRY(read_text(directory, "manifest.json"));
  const Field document = TRY(Field::parse("{\"images\":" + list + "}", "its manifest.json"));
  const Field image = TRY(only_one(document["images"].items()));
  const std::string configuration = image["Config"].text();
  std::vector<std::string> layers = image["Layers"].texts();
  TRY(document.verdict());
  return Manifest{TRY(read_text(directory, configuration)), std::move(layers)};
}

Outcome<Manifest> read_layout(int directory) {
  constexpr int kMaxIndexes = 8;
  Field document = TRY(Field::parse(TRY(read_text(directory, "index.json")), "its index.json"));
  for (int depth = 0; document["manifests"].exists() && depth < kMaxIndexes; ++depth) {
    std::vector<Field> images;
    for (const Field& image : document["manifests"].items()) {
      // An image has an entry for each of its tags.
      const auto is_same = [&](const Field& other) { return path_of(other) == path_of(image); };
      if (images.size() < 2 && is_for_this_machine(image["platform"]) &&
          std::ranges::none_of(images, is_same))
        images.push_back(image);
    }
    const std::string path = path_of(TRY(only_one(std::move(images))));
    TRY(document.verdict());
    document = TRY(Field::parse(TRY(read_text(directory, path)), "its " + path));
  }
  const std::string configuration = path_of(document["config"]);
  std::vector<std::string> layers;
  for (const Field& layer : document["layers"].items()) layers.push_back(path_of(layer));
  TRY(document.verdict());
  return Manifest{TRY(read_text(directory, configuration)), std::move(layers)};
}

}  // namespace

Outcome<Manifest> Manifest::read(int directory) {
  const bool is_saved = layer::status_at(directory, "manifest.json").ok();
  if (!is_saved && !layer::status_at(directory, "index.json").ok()) {
    return Failure{"it has neither index.json nor manifest.json; for a plain tree, use --rootfs"};
  }
  Manifest manifest = TRY(is_saved ? read_saved(directory) : read_layout(directory));
  if (manifest.layers.size() > kMaxLayers) return Failure{"it has over 512 layers"};
  TRY(Defaults::parse(manifest.configuration));
  for (const std::string& path : manifest.layers) {
    if (("/" + path + "/").find("/../") != std::string::npos) {
      return Failure{"its layer " + path + " lies outside it"};
    }
    TRY(check_digest(directory, path));
  }
  return manifest;
}

Outcome<Defaults> Defaults::parse(std::string_view configuration) {
  const Field document = TRY(Field::parse(configuration, "its configuration"));
  if (!is_for_this_machine(document)) {
    return Failure{"it is for " + document["os"].text() + "/" + document["architecture"].text() +
                   ", not linux/amd64"};
  }
  const Field process = document["config"];
  Defaults defaults{process["Env"].texts(), process["WorkingDir"].text(), process["User"].text()};
  TRY(document.verdict());
  return defaults;
}

}  // namespace cordon::image
