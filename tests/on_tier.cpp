// Stands in for cordon, and adds `--isolation TIER` to `cordon do`, so that whole suites run on
// another tier as they are. A script would disturb the signals and the environment that they test.

#include <unistd.h>

#include <cstdio>
#include <string_view>
#include <vector>

int main(int argc, char** argv) {
  std::vector<const char*> words(argv, argv + argc + 1);
  if (argc > 1 && std::string_view(argv[1]) == "do") {
    words.insert(words.begin() + 2, {"--isolation", TIER});
  }
  execv(CORDON_PATH, const_cast<char**>(words.data()));
  perror(CORDON_PATH);
  return 2;
}
