// Exits with 0 unless -ftrivial-auto-var-init makes this compiler clear padding in the wrong place.
// GCC 12.2 does so in a struct that starts with a long array of structs, and so corrupts the array.
#include <array>

struct Element {
  long first = -1;
  long second = -1;
};

struct Whole {
  std::array<Element, 16> array;
  char before_padding = 1;
  int after_padding = 0;
};

[[gnu::noipa]] bool is_intact(const Whole& whole) { return whole.array[0].first == -1; }

[[gnu::noipa]] bool survives_a_copy(const std::array<Element, 16>& array) {
  return is_intact(Whole{.array = array});
}

int main() { return survives_a_copy({}) ? 0 : 1; }
