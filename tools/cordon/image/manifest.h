// What an image says of itself. It may be hostile.
#pragma once

#include <string>
#include <vector>

#include "platform/base/result.h"

namespace cordon::image {

struct Manifest {
  // From an OCI layout, or what `docker save` writes. Checks the files that are named by digest.
  static Outcome<Manifest> read(int directory);

  std::string configuration;        // Its text.
  std::vector<std::string> layers;  // Relative paths, lowest first.
};

// How its programs are meant to start.
struct Defaults {
  static Outcome<Defaults> parse(std::string_view configuration);

  std::vector<std::string> environment;
  std::string directory;
  std::string user;
};

}  // namespace cordon::image
