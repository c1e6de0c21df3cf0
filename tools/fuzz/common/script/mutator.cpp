#include <cstring>
#include <map>
#include <random>

#include "platform/base/ascii.h"
#include "tools/fuzz/common/script/script.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace cordon::fuzz {
namespace {

using Words = std::vector<std::string_view>;

class Editor {
 public:
  Editor(const Grammar& grammar, std::string_view script, unsigned seed)
      : grammar_(grammar), random_(seed) {
    for (const std::string_view line : split(script, '\n')) {
      if (line.empty()) continue;
      lines_.emplace_back(line);
      const Words words = split(line, ' ');
      const Words form = form_of(words);
      for (size_t index = 1; index < std::min(words.size(), form.size()); ++index) {
        if (form[index].size() == 2) used_[form[index][1]].push_back(words[index]);
      }
    }
  }

  size_t below(size_t limit) { return random_() % limit; }

  std::string edit() {
    const size_t action = lines_.empty() ? 0 : below(10);
    if (action < 4) {
      insert(fill(grammar_.forms[below(grammar_.forms.size())]));
    } else if (action < 8) {
      change_word(lines_[below(lines_.size())]);
    } else {
      const auto line = lines_.begin() + static_cast<ptrdiff_t>(below(lines_.size()));
      std::string taken = std::move(*line);
      lines_.erase(line);
      if (below(3) == 0) insert(std::move(taken));
    }
    std::string script;
    for (const std::string& line : lines_) script.append(line).append("\n");
    return script;
  }

 private:
  [[nodiscard]] Words form_of(const Words& line) const {
    for (const std::string_view form : grammar_.forms) {
      if (form.substr(0, form.find(' ')) == line[0]) return split(form, ' ');
    }
    return {};
  }

  void insert(std::string line) {
    lines_.insert(lines_.begin() + static_cast<ptrdiff_t>(below(lines_.size() + 1)),
                  std::move(line));
  }

  void change_word(std::string& line) {
    const Words words = split(line, ' ');
    const Words form = form_of(words);
    if (form.size() < 2) return;
    const size_t chosen = 1 + below(form.size() - 1);
    std::string changed(words[0]);
    for (size_t index = 1; index < form.size(); ++index) {
      const bool stays = index != chosen && index < words.size();
      changed.append(" ").append(stays ? std::string(words[index]) : fill(form[index]));
    }
    line = std::move(changed);
  }

  std::string fill(std::string_view pattern) {
    std::string text;
    for (size_t at = 0; at < pattern.size(); ++at) {
      text += pattern[at] == '$' ? choose(pattern[++at]) : std::string(1, pattern[at]);
    }
    return text;
  }

  std::string choose(char letter) {
    const Words& used = used_[letter];
    if (!used.empty() && below(3) == 0) return std::string(used[below(used.size())]);
    const Words choices =
        split(std::ranges::find(grammar_.kinds, letter, &Grammar::Kind::letter)->choices, ' ');
    return fill(choices[below(choices.size())]);
  }

  const Grammar& grammar_;
  std::minstd_rand random_;
  std::vector<std::string> lines_;
  std::map<char, Words> used_;
};

}  // namespace

size_t mutate_script(const Grammar& grammar, uint8_t* data, size_t size, size_t room,
                     unsigned seed) {
  Editor editor(grammar, {reinterpret_cast<const char*>(data), size}, seed);
  if (editor.below(10) == 0) return LLVMFuzzerMutate(data, size, room);
  const std::string script = editor.edit();
  size = std::min(script.size(), room);
  std::memcpy(data, script.data(), size);
  return size;
}

}  // namespace cordon::fuzz
