// Random changes, forks and accesses, compared with a model in which a fork copies everything. The
// seccomp platform is Linux's own paging, so its passing shows that the model is right.
//
// CONTRACT_STEPS sets how long each test goes on, and CONTRACT_SEED which sequence it takes.
#include <algorithm>
#include <random>

#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

constexpr uint64_t kPages = 48;
constexpr uint64_t kFilePages = 24;
constexpr size_t kMostProcesses = 5;
// Its middle is a boundary at every level of the page tables.
constexpr Address kWindow = kElsewhere - kPages / 2 * kPageSize;

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

// A page's first word and its last. The rest stay zero.
using Words = std::array<uint64_t, 2>;
constexpr uint64_t offset_of(size_t word) { return word * (kPageSize - kWord); }

struct ModelFile {
  File real{kFilePages * kPageSize};
  std::vector<Words> pages{kFilePages};
};

struct Page {
  bool mapped = false;
  uint32_t protection = 0;
  bool shared = false;
  ModelFile* file = nullptr;
  uint64_t file_page = 0;
  std::optional<Words> own;

  // The page that the same mapping would have `distance` further on.
  [[nodiscard]] Page continued(uint64_t distance) const {
    return {mapped, protection, shared, file, file == nullptr ? 0 : file_page + distance};
  }
  [[nodiscard]] Access access(bool writing) const {
    if (!mapped) return Access::kUnmapped;
    if (writing ? (protection & PROT_WRITE) == 0 : protection == 0) return Access::kForbidden;
    return file != nullptr && file_page >= file->pages.size() ? Access::kBeyondFile : Access::kDone;
  }
  [[nodiscard]] Words words() const {
    return own.value_or(file == nullptr ? Words{} : file->pages.at(file_page));
  }
  Words& words_to_write() { return shared ? file->pages.at(file_page) : own.emplace(words()); }
  bool operator==(const Page&) const = default;
};

struct Process {
  Space real;
  std::array<Page, kPages> pages;
};

// Some pages of the window.
struct Span {
  uint64_t first;
  uint64_t count;

  [[nodiscard]] Range range() const { return pages(page(first, kWindow), count); }
  [[nodiscard]] std::span<Page> of(Process& process) const {
    return std::span(process.pages).subspan(first, count);
  }
};

class Walk {
 public:
  Walk(Platform& platform, uint64_t seed) : platform_(platform), seed_(seed), random_(seed) {}

  void run(uint64_t steps) {
    using Step = void (Walk::*)(Process&);
    constexpr std::array<std::pair<Step, int>, 14> kWeights{{{&Walk::map, 6},
                                                             {&Walk::unmap, 1},
                                                             {&Walk::protect, 4},
                                                             {&Walk::move, 4},
                                                             {&Walk::discard, 2},
                                                             {&Walk::populate, 2},
                                                             {&Walk::fork, 2},
                                                             {&Walk::guest_load, 16},
                                                             {&Walk::guest_store, 16},
                                                             {&Walk::host_read, 4},
                                                             {&Walk::host_write, 6},
                                                             {&Walk::exchange, 2},
                                                             {&Walk::write_file, 2},
                                                             {&Walk::resize_file, 1}}};
    std::vector<Step> choices;
    for (const auto& [step, weight] : kWeights) choices.insert(choices.end(), weight, step);
    processes_.push_back(std::make_unique<Process>(Process{Space(platform_)}));
    for (uint64_t step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE("seed " + std::to_string(seed_) + ", step " + std::to_string(step));
      Process& process = *processes_[below(processes_.size())];
      (this->*choices[below(choices.size())])(process);
    }
    for (const auto& process : processes_) {
      for (uint64_t index = 0; index < kPages; ++index) check_load(*process, index, 0);
    }
  }

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }

  Span any_span() {
    const uint64_t first = below(kPages);
    return {first, 1 + below(std::min<uint64_t>(kPages - first, below(4) == 0 ? kPages : 6))};
  }

  // May be empty.
  Span span_while(Process& process, FunctionRef<bool(const Page&)> wanted) {
    const Span span = any_span();
    const std::span<Page> pages = span.of(process);
    return {span.first,
            static_cast<uint64_t>(std::ranges::find_if_not(pages, wanted) - pages.begin())};
  }

  uint32_t any_protection() {
    constexpr std::array<uint32_t, 7> kChoices{
        PROT_NONE,  PROT_READ,  PROT_READ | PROT_EXEC, PROT_WRITE,
        kReadWrite, kReadWrite, kReadWrite | PROT_EXEC};
    return kChoices[below(kChoices.size())];
  }

  void map(Process& process) {
    const Span span = any_span();
    Page first{.mapped = true, .protection = any_protection()};
    Map change{span.range()};
    if (below(2) == 0) {
      first.file = &files_[below(files_.size())];
      first.file_page = below(kFilePages / 2);
      first.shared = below(2) == 0;
      change = first.file->real.mapped_private(span.range(), first.file_page * kPageSize);
    }
    change.protection = first.protection;
    change.shared = first.shared;
    // For a private mapping of a file, that would leave open which pages have been copied.
    change.populate = (first.file == nullptr || first.shared) && below(4) == 0;
    process.real.apply(change);
    for (uint64_t index = 0; index < span.count; ++index) {
      span.of(process)[index] = first.continued(index);
    }
  }

  void unmap(Process& process) {
    const Span span = any_span();
    process.real.apply(Unmap{span.range()});
    std::ranges::fill(span.of(process), Page{});
  }

  void protect(Process& process) {
    const Span span = span_while(process, [](const Page& page) { return page.mapped; });
    if (span.count == 0) return;
    const uint32_t protection = any_protection();
    process.real.apply(Protect{span.range(), protection});
    for (Page& page : span.of(process)) page.protection = protection;
  }

  void move(Process& process) {
    std::optional<Page> next;
    const Span from = span_while(process, [&](const Page& page) {
      return page.mapped && std::exchange(next, page.continued(1)).value_or(page.continued(0)) ==
                                page.continued(0);
    });
    if (from.count == 0) return;
    const bool in_place = below(4) == 0;
    const Span to{in_place ? from.first : below(kPages), from.count + below(3)};
    if (to.first + to.count > kPages) return;
    if (to.first == from.first) {
      const std::span<Page> added = to.of(process).subspan(from.count);
      if (added.empty() || std::ranges::any_of(added, &Page::mapped)) return;
    } else if (to.range().overlaps(from.range())) {
      return;
    }
    std::vector<Page> moved(from.of(process).begin(), from.of(process).end());
    const bool keep = to.count == from.count && moved[0].file == nullptr && below(3) == 0;
    process.real.apply(Move{from.range(), to.range(), keep});
    while (moved.size() < to.count) moved.push_back(moved.back().continued(1));
    for (Page& page : from.of(process)) page = keep ? page.continued(0) : Page{};
    std::ranges::copy(moved, to.of(process).begin());
  }

  void discard(Process& process) {
    const Span span = span_while(process, [](const Page& page) { return page.mapped; });
    if (span.count == 0) return;
    process.real.apply(Discard{span.range()});
    for (Page& page : span.of(process)) page.own.reset();
  }

  void populate(Process& process) {
    const bool writing = below(2) == 0;
    const Span span = span_while(
        process, [&](const Page& page) { return page.access(writing) == Access::kDone; });
    if (span.count == 0) return;
    process.real.apply(Populate{span.range(), writing});
    if (!writing) return;
    for (Page& page : span.of(process)) page.words_to_write();
  }

  void fork(Process& process) {
    processes_.push_back(std::make_unique<Process>(Process{process.real.fork(), process.pages}));
    while (processes_.size() > 1 + below(4 * kMostProcesses) ||
           processes_.size() > kMostProcesses) {
      processes_.erase(processes_.begin() + static_cast<ptrdiff_t>(below(processes_.size())));
    }
  }

  static void check_load(Process& process, uint64_t index, size_t word) {
    const Page& model = process.pages[index];
    uint64_t value = 0;
    ASSERT_EQ(process.real.try_load(page(index, kWindow) + offset_of(word), &value),
              model.access(false))
        << "page " << index;
    if (model.access(false) != Access::kDone) return;
    ASSERT_EQ(value, model.words()[word]) << "page " << index;
  }

  void guest_load(Process& process) {
    const uint64_t index = below(kPages);
    check_load(process, index, below(2));
  }

  void guest_store(Process& process) {
    const uint64_t index = below(kPages);
    const size_t word = below(2);
    Page& model = process.pages[index];
    ASSERT_EQ(process.real.try_store(page(index, kWindow) + offset_of(word), ++serial_),
              model.access(true))
        << "page " << index;
    if (model.access(true) == Access::kDone) model.words_to_write()[word] = serial_;
  }

  void host_read(Process& process) {
    const Span span = any_span();
    std::vector<std::byte> expected;
    for (const Page& model : span.of(process)) {
      if (model.access(false) != Access::kDone) break;
      expected.resize(expected.size() + kPageSize);
      const MutableBytes last = std::span(expected).last(kPageSize);
      for (const size_t word : {0, 1}) {
        copy_bytes(last.subspan(offset_of(word)), bytes_of(model.words()[word]));
      }
    }
    std::vector<std::byte> actual(span.range().size());
    ASSERT_EQ(process.real->read(span.range().start, actual), expected.size());
    ASSERT_TRUE(as_text(actual).starts_with(as_text(expected))) << "from page " << span.first;
  }

  // Writes the last word of one page and the first of the next.
  void host_write(Process& process) {
    const uint64_t index = below(kPages - 1);
    const Words values{++serial_, ++serial_};
    size_t written = 0;
    for (; written < 2 && process.pages[index + written].access(true) == Access::kDone; ++written) {
      process.pages[index + written].words_to_write()[1 - written] = values[written];
    }
    ASSERT_EQ(process.real->write(page(index + 1, kWindow) - kWord, bytes_of(values)),
              written * kWord);
  }

  void exchange(Process& process) {
    const uint64_t index = below(kPages);
    Page& model = process.pages[index];
    if (model.access(true) != Access::kDone) return;
    uint64_t& word = model.words_to_write()[0];
    const auto before = static_cast<uint32_t>(std::exchange(word, ++serial_));
    ASSERT_TRUE(must(process.real->compare_exchange(page(index, kWindow), before, serial_)));
  }

  void write_file(Process& /*process*/) {
    ModelFile& file = files_[below(files_.size())];
    const uint64_t index = below(file.pages.size());
    ASSERT_EQ(file.real.read(index * kPageSize), file.pages[index][0]);
    file.real.write(index * kPageSize, file.pages[index][0] = ++serial_);
  }

  // POSIX leaves open what truncation does to private copies, so those are discarded first.
  void resize_file(Process& /*process*/) {
    ModelFile& file = files_[below(files_.size())];
    file.pages.resize(kFilePages / 2 + below(kFilePages));
    for (const auto& process : processes_) {
      for (uint64_t index = 0; index < kPages; ++index) {
        Page& model = process->pages[index];
        if (model.file != &file || model.file_page < file.pages.size() || !model.own) continue;
        process->real.apply(Discard{Span{index, 1}.range()});
        model.own.reset();
      }
    }
    file.real.resize(file.pages.size() * kPageSize);
  }

  Platform& platform_;
  uint64_t seed_;
  std::mt19937_64 random_;
  uint32_t serial_ = 0;  // Every value that is written is new.
  std::array<ModelFile, 2> files_;
  std::vector<std::unique_ptr<Process>> processes_;
};

CONTRACT_SUITE(RandomWalk);

TEST_P(RandomWalk, AgreesWithTheModel) {
  Walk(platform(), setting("CONTRACT_SEED", 1)).run(setting("CONTRACT_STEPS", 6000));
}

// They share the platform's memory and vCPUs, and nothing else.
TEST_P(RandomWalk, SeveralAtOnceDisturbNoOther) {
  std::vector<std::jthread> walkers;
  for (const uint64_t walker : {1, 2, 3}) {
    walkers.emplace_back([this, walker] {
      Walk(platform(), setting("CONTRACT_SEED", 1) + (walker << 32))
          .run(setting("CONTRACT_STEPS", 6000) / 3);
    });
  }
}

}  // namespace
}  // namespace cordon::platform::contract
