// The tables in docs/security.md are those of the code.
#include <sys/ioctl.h>

#include <set>

#include "kvm/vm/requests.h"
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {

extern const jail::Program kKvmSentryFilter;

namespace {

using Words = std::vector<std::string>;

Words split(const std::string& text, char separator) {
  std::istringstream stream(text);
  Words parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// One column, counted from 1, of the table whose first line is `header`.
Words column_of(const std::string& header, size_t column) {
  const Words lines = split(contents_of(SOURCE_PATH "/docs/security.md"), '\n');
  const auto first = std::ranges::find(lines, header);
  if (first == lines.end()) throw std::runtime_error("there is no table " + header);
  Words cells;
  for (auto line = first + 2; line < lines.end() && line->starts_with('|'); ++line) {
    cells.push_back(split(*line, '|').at(column));
  }
  return cells;
}

// What the cells have between backquotes.
Words names_in(const Words& cells) {
  Words names;
  for (const std::string& cell : cells) {
    const Words parts = split(cell, '`');
    for (size_t index = 1; index < parts.size(); index += 2) names.push_back(parts[index]);
  }
  return names;
}

TEST(Document, ListsTheMonitorsCallsInOrder) {
  const std::string header = contents_of(SOURCE_PATH "/kvm/microvm/protocol/calls.h");
  const size_t start = header.find("enum class Call");
  Words calls;
  for (const std::string& line :
       split(header.substr(start, header.find("};", start) - start), '\n')) {
    if (line.starts_with("  k")) calls.push_back(line.substr(2, line.find_first_of(" ,", 2) - 2));
  }
  EXPECT_EQ(calls.size(), kCallCount);
  EXPECT_EQ(names_in(column_of("| Call | Does | Also checked |", 1)), calls);
}

TEST(Document, GivesTheMonitorsLimits) {
  std::vector<uint64_t> given;
  for (std::string cell : column_of("| What | Limit | Past it |", 2)) {
    std::erase(cell, ',');
    given.push_back(std::stoul(cell));
  }
  const Limits limits;
  EXPECT_EQ(given, (std::vector<uint64_t>{limits.handles, limits.threads, limits.spaces,
                                          limits.contexts, kMaxTransfer, limits.buffered}));
}

TEST(Document, ListsTheHostCallsOfBothRoles) {
  const Words listed = names_in(column_of("| For | Calls | Limited to |", 2));
  for (const jail::Program* filter : {&kMonitorFilter, &kKvmSentryFilter}) {
    std::set<std::string> allowed;
    for (const jail::Program::Entry& entry : filter->entries()) {
      if (entry.outcome == "allow") allowed.emplace(entry.syscall);
    }
    EXPECT_EQ(std::set(listed.begin(), listed.end()), allowed) << filter->name;
  }
}

TEST(Document, ListsEachRequestAndEachHasARule) {
  const std::map<std::string, uint32_t> numbers{
      {"FIONBIO", FIONBIO},
      {"FIONREAD", FIONREAD},
      {"KVM_CREATE_VCPU", KVM_CREATE_VCPU},
      {"KVM_GET_XSAVE", kvm::kGetXsave},
      {"KVM_RUN", KVM_RUN},
      {"KVM_SET_CPUID2", kvm::kSetCpuid},
      {"KVM_SET_DEVICE_ATTR", KVM_SET_DEVICE_ATTR},
      {"KVM_SET_MSRS", kvm::kSetMsrs},
      {"KVM_SET_USER_MEMORY_REGION", KVM_SET_USER_MEMORY_REGION},
      {"KVM_SET_XCRS", KVM_SET_XCRS},
      {"KVM_SET_XSAVE", kvm::kSetXsave},
  };
  std::set<uint64_t> listed;
  for (const std::string& name : names_in(column_of("| Request | For |", 1))) {
    ASSERT_TRUE(numbers.contains(name)) << "give this test the number of " << name;
    listed.insert(numbers.at(name));
  }
  constexpr std::string_view kRule = "arg1 == ";
  for (const jail::Program* filter : {&kMonitorFilter, &kKvmSentryFilter}) {
    std::set<uint64_t> allowed;
    for (const jail::Program::Entry& entry : filter->entries()) {
      if (entry.syscall != "ioctl") continue;
      ASSERT_TRUE(entry.conditions.starts_with(kRule)) << entry.reason;
      allowed.insert(std::stoul(std::string(entry.conditions.substr(kRule.size())), nullptr, 16));
    }
    EXPECT_EQ(listed, allowed) << filter->name;
  }
}

}  // namespace
}  // namespace cordon::microvm::test
