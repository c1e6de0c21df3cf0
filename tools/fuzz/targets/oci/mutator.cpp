// Changes one value of a JSON document, so that most results are still JSON.

#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace cordon::fuzz {
namespace {

constexpr auto kOddValues = std::to_array<std::string_view>({"null",
                                                             "null",
                                                             "null",
                                                             "true",
                                                             "false",
                                                             "[]",
                                                             "{}",
                                                             "[null]",
                                                             "[{}]",
                                                             R"("")",
                                                             R"("/")",
                                                             R"("\u0000")",
                                                             "0",
                                                             "1",
                                                             "-1",
                                                             "-2",
                                                             "0.5",
                                                             "1e999",
                                                             "1000",
                                                             "65536",
                                                             "2147483648",
                                                             "4294967295",
                                                             "4294967296",
                                                             "9223372036854775807",
                                                             "-9223372036854775808",
                                                             "18446744073709551615",
                                                             "18446744073709551616"});

struct Span {
  size_t start;
  size_t size;
};

// The keys and the values, as far as they can be told.
std::vector<Span> find_spans(std::string_view text) {
  std::vector<Span> spans;
  std::vector<size_t> open;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t start = at;
    if (text[at] == '{' || text[at] == '[') {
      open.push_back(at);
    } else if ((text[at] == '}' || text[at] == ']') && !open.empty()) {
      spans.push_back({open.back(), at + 1 - open.back()});
      open.pop_back();
    } else if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
      if (at < text.size()) spans.push_back({start, at + 1 - start});
    } else if (std::string_view(",: \n").find(text[at]) == std::string_view::npos) {
      at = std::min(text.find_first_of(",]} \n", at + 1), text.size()) - 1;
      spans.push_back({start, at + 1 - start});
    }
  }
  return spans;
}

std::string mutated(std::string text) {
  const size_t size = text.size();
  text.resize(size + 48);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

void change(std::string& text, const std::vector<Span>& spans, std::minstd_rand& random) {
  const auto [start, size] = spans[random() % spans.size()];
  const Span other = spans[random() % spans.size()];
  const std::string old = text.substr(start, size);
  const bool is_key = text[start + size] == ':';
  const bool is_item =
      start != 0 && !is_key && text[text.find_last_not_of(" \n", start - 1) % text.size()] != ':';
  const size_t action = random() % 8;
  std::string fresh(kOddValues[random() % kOddValues.size()]);
  if (old[0] == '"' && (is_key || action < 4)) {
    fresh = '"' + mutated(old.substr(1, size - 2)) + '"';
  } else if (action == 4 || (action == 0 && old[0] == text[other.start])) {
    fresh = text.substr(other.start, other.size);
  } else if (action >= 3 && action <= 5 && is_item) {
    fresh = old + "," + old;
  } else if (old[0] >= '0' && old[0] <= '9' && action < 2) {
    fresh = std::to_string((uint64_t{random()} << 33) >> (random() % 64));
  }
  text.replace(start, size, fresh);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  std::string text(reinterpret_cast<const char*>(data), size);
  const std::vector<Span> spans = find_spans(text);
  if (spans.empty() || random() % 16 == 0) return LLVMFuzzerMutate(data, size, room);
  change(text, spans, random);
  if (text.size() > room) return size;
  std::ranges::copy(text, data);
  return text.size();
}

}  // namespace cordon::fuzz
