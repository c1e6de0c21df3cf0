// Paths in the tree of program/world.h.
#pragma once

#include <string>

#include "tools/fuzz/mutate/dice.h"

namespace cordon::fuzz {

std::string some_directory(Dice& dice);
// It need not exist.
std::string some_file(Dice& dice);
std::string some_special_file(Dice& dice);
// The same, or one above, below or beside it. Calls on unrelated paths seldom meet.
std::string path_near(const std::string& path, Dice& dice);

}  // namespace cordon::fuzz
