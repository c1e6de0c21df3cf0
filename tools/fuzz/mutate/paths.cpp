#include "tools/fuzz/mutate/paths.h"

#include "tools/fuzz/mutate/vocabulary.h"
#include "tools/fuzz/program/world.h"

namespace cordon::fuzz {
namespace {

constexpr std::array kTrees{"/tmp", "/cow", "/cow", "/rw", "/rw", "/ro", "/kept", "/kept", "."};
constexpr std::array kNewNames{"a", "b", "b", "c", "d", "d/b", "s"};
constexpr std::array kOddNames{"", ".", "..", ".cordon", "d/", "a/", "link/", "../rw", "d/d/../.."};

std::string some_name(Dice& dice) {
  if (dice.percent(1)) return std::string(254 + dice.below(3), 'n');
  if (dice.percent(10)) return dice.pick(kOddNames);
  return dice.percent(45) ? dice.pick(kNewNames)
                          : std::string(dice.pick(program::kSampleFiles).path);
}

}  // namespace

std::string some_directory(Dice& dice) {
  return std::string(dice.pick(kTrees)) + (dice.percent(30) ? "/d" : "");
}

std::string some_file(Dice& dice) {
  if (dice.percent(4)) return std::string(program::kGuestPath);
  return dice.percent(15) ? some_name(dice) : dice.pick(kTrees) + ("/" + some_name(dice));
}

std::string some_special_file(Dice& dice) {
  const std::span paths = special_paths();
  const std::string& path = dice.pick(paths);
  // The first task is pid 2, and its children follow.
  constexpr std::string_view kOwn = "/proc/2/";
  constexpr std::array kOthers{"/proc/self/", "/proc/thread-self/", "/proc/3/", "/proc/2/task/3/"};
  if (dice.percent(8))
    return dice.pick(kOthers) +
           ((dice.percent(70) ? "fd/" : "fdinfo/") + std::to_string(dice.below(7)));
  return path.starts_with(kOwn) && dice.percent(60) ? dice.pick(kOthers) + path.substr(kOwn.size())
                                                    : path;
}

std::string path_near(const std::string& path, Dice& dice) {
  const size_t slash = path.rfind('/');
  if (dice.percent(45) || slash == std::string::npos) return path;
  if (dice.percent(20)) return path.substr(0, std::max<size_t>(slash, 1));
  return (dice.percent(25) ? path + "/" : path.substr(0, slash + 1)) + some_name(dice);
}

}  // namespace cordon::fuzz
