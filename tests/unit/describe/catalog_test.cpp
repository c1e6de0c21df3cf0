// The descriptions against the handlers that they describe.
#include "sentry/describe/catalog.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include <gtest/gtest.h>

#include "sentry/socket/inet/stored_options.h"
#include "sentry/syscalls/table.h"

namespace cordon::describe {
namespace {

using sentry::ArgumentKind;
using Kind = Type::Kind;
using Meaning = Type::Meaning;

const Catalog& catalog() {
  static const Catalog kCatalog;
  return kCatalog;
}

using ParameterTest = void (*)(ArgumentKind, const sentry::ArgumentDetail&, const Type&);

void for_each_parameter(ParameterTest test) {
  for (const sentry::Syscall* row : sentry::SyscallTable().rows()) {
    const std::vector<Field>& parameters = catalog().find_call(row->number)->usual.parameters;
    for (size_t index = 0; index < parameters.size(); ++index) {
      SCOPED_TRACE(std::string(row->name) + " " + parameters[index].name);
      test(row->kinds[index], row->details[index], *parameters[index].type);
    }
  }
}

// The fields of each struct, and the parameters of each signature.
void for_each_list(void (*test)(const std::vector<Field>&)) {
  for (const Type& type : catalog().types()) {
    SCOPED_TRACE(type.name);
    if (type.kind == Kind::kStruct) test(type.fields);
  }
  for (const auto& [number, call] : catalog().calls()) {
    SCOPED_TRACE(call.name);
    test(call.usual.parameters);
    for (const Signature& variant : call.variants) test(variant.parameters);
  }
}

size_t depth_of(const Type& type) {
  size_t below = type.inner != nullptr ? depth_of(*type.inner) : 0;
  for (const Field& field : type.fields) below = std::max(below, depth_of(*field.type));
  return below + 1;
}

TEST(Descriptions, HaveAParameterForEachRegisterOfEachRow) {
  for (const sentry::Syscall* row : sentry::SyscallTable().rows()) {
    const Call* call = catalog().find_call(row->name);
    ASSERT_NE(call, nullptr) << row->name;
    EXPECT_EQ(call->number, row->number);
    EXPECT_EQ(call->is_implemented, row->invoke != nullptr) << row->name;
    const auto unused = std::ranges::count(row->kinds, ArgumentKind::kUnused);
    EXPECT_EQ(std::ssize(call->usual.parameters), 6 - unused) << row->name;
  }
}

TEST(Descriptions, PointToWhatTheHandlerDoes) {
  for_each_parameter([](ArgumentKind kind, const sentry::ArgumentDetail& detail, const Type& type) {
    if (kind < ArgumentKind::kIn || type.is_sort_of(*catalog().find_type("address"))) return;
    ASSERT_EQ(type.kind, Kind::kPointer);
    const Type& target = *type.inner;
    // A handler takes a buffer of any layout as a pointer to its first byte.
    if (detail.size <= 1 || target.size == detail.size) return;
    if (target.kind == Kind::kArray) {
      EXPECT_EQ(target.inner->size, detail.size);
      return;
    }
    // Or it leaves out the padding at the end, as of a siginfo.
    ASSERT_TRUE(!target.fields.empty() && target.fields.back().type->meaning == Meaning::kPadding);
    EXPECT_EQ(target.size - target.fields.back().type->size, detail.size);
  });
}

TEST(Descriptions, CopyTheWayTheHandlerDoes) {
  for_each_parameter([](ArgumentKind kind, const sentry::ArgumentDetail&, const Type& type) {
    if (type.kind != Kind::kPointer) return;
    using enum ArgumentKind;
    if (kind == kIn || kind == kString || kind == kInBytes) {
      EXPECT_EQ(type.direction, Type::Direction::kIn);
    } else if (kind == kOut || kind == kOutBytes) {
      EXPECT_EQ(type.direction, Type::Direction::kOut);
    } else if (kind == kInOut) {
      EXPECT_NE(type.direction, Type::Direction::kIn);
    }
  });
}

TEST(Descriptions, NameEachFlagThatAHandlerKnows) {
  for_each_parameter([](ArgumentKind, const sentry::ArgumentDetail& detail, const Type& type) {
    if (detail.known_flags == ~0U) return;  // It refuses none, so says nothing of which it knows.
    uint64_t named = type.choice_mask;
    for (const Constant& constant : type.constants) named |= constant.value;
    EXPECT_EQ(detail.known_flags & ~named, 0U);
  });
}

TEST(Descriptions, MeasureOnlyNeighboursThatArePointers) {
  for_each_list([](const std::vector<Field>& fields) {
    for (const Field& measure : fields) {
      const Type& type = *measure.type;
      if (type.subject.empty() && type.meaning != Meaning::kCount) continue;
      const auto subject = std::find_if(fields.begin(), fields.end(), [&](const Field& field) {
        return field.name == type.subject;
      });
      ASSERT_NE(subject, fields.end()) << measure.name;
      ASSERT_EQ(subject->type->kind, Kind::kPointer) << measure.name;
      if (type.meaning != Meaning::kCount) continue;
      ASSERT_EQ(subject->type->inner->kind, Kind::kArray) << measure.name;
      EXPECT_NE(subject->type->inner->inner->size, 0U) << measure.name;
    }
  });
}

// They are the keys of JSON objects.
TEST(Descriptions, GiveNeighboursDifferentNames) {
  for_each_list([](const std::vector<Field>& fields) {
    std::set<std::string> names;
    for (const Field& field : fields) {
      if (field.type->meaning == Meaning::kPadding) continue;
      EXPECT_TRUE(names.insert(field.name).second) << field.name;
    }
  });
}

// The tracer recurses by them.
TEST(Descriptions, AreShallow) {
  for (const Type& type : catalog().types()) EXPECT_LE(depth_of(type), 16U) << type.name;
}

TEST(Descriptions, HaveAVariantForEachStoredSocketOption) {
  for (const char* name : {"setsockopt", "getsockopt"}) {
    const Call& call = *catalog().find_call(name);
    for (const sentry::StoredOption& option : sentry::kStoredOptions) {
      const Signature& chosen = call.signature_for(
          {0, static_cast<uint64_t>(option.level), static_cast<uint64_t>(option.name)});
      EXPECT_NE(&chosen, &call.usual) << name << " " << option.level << " " << option.name;
    }
  }
}

TEST(Descriptions, HaveNoVariantThatAnotherHides) {
  for (const auto& [number, call] : catalog().calls()) {
    for (const Signature& variant : call.variants) {
      Call::Arguments arguments;
      std::string selectors;
      for (size_t index = 0; index < variant.parameters.size(); ++index) {
        const Type& type = *variant.parameters[index].type;
        if (type.meaning != Meaning::kFixed) continue;
        arguments.at(index) = type.constants[0].value;
        selectors.append(" ").append(type.constants[0].name);
      }
      EXPECT_EQ(&call.signature_for(arguments), &variant) << call.name << selectors;
    }
  }
}

std::string spelled(std::string_view name, int64_t value) {
  const Type& type = *catalog().find_type(name);
  return spell(type, type.narrow(static_cast<uint64_t>(value)));
}

TEST(Spell, JoinsFlagsAndKeepsUnknownBits) {
  EXPECT_EQ(spelled("open_flags", O_RDWR | O_CREAT), "O_RDWR|O_CREAT");
  EXPECT_EQ(spelled("open_flags", O_CLOEXEC), "O_RDONLY|O_CLOEXEC");
  EXPECT_EQ(spelled("open_flags", O_WRONLY | 0x40000000), "O_WRONLY|0x40000000");
  EXPECT_EQ(spelled("pipe_flags", 0), "0");
  EXPECT_EQ(spelled("pipe_flags", 0x10), "0x10");
}

TEST(Spell, PrefersAFlagThatIncludesAnother) {
  EXPECT_EQ(spelled("open_flags", O_RDWR | O_TMPFILE), "O_RDWR|O_TMPFILE");
  EXPECT_EQ(spelled("open_flags", O_WRONLY | O_DSYNC), "O_WRONLY|O_DSYNC");
  EXPECT_EQ(spelled("map_flags", MAP_SHARED_VALIDATE), "MAP_SHARED_VALIDATE");
}

TEST(Spell, NamesZeroOnlyWhenItIsAlone) {
  EXPECT_EQ(spelled("protection", 0), "PROT_NONE");
  EXPECT_EQ(spelled("protection", PROT_READ), "PROT_READ");
}

TEST(Spell, GivesModesInOctal) {
  EXPECT_EQ(spelled("mode", 0644), "0644");
  EXPECT_EQ(spelled("mode", 0), "0");
  EXPECT_EQ(spelled("file_mode", S_IFLNK | 0777), "S_IFLNK|0777");
}

TEST(Spell, FallsBackOnTheNumber) {
  EXPECT_EQ(spelled("dirfd", AT_FDCWD), "AT_FDCWD");
  EXPECT_EQ(spelled("dirfd", -1), "-1");
  EXPECT_EQ(spelled("whence", 77), "77");
  EXPECT_EQ(spelled("u32", -1), "4294967295");
  EXPECT_EQ(spelled("x32", 255), "0xff");
  EXPECT_EQ(spelled("u64", int64_t{1} << 40), "0x10000000000");
}

}  // namespace
}  // namespace cordon::describe
