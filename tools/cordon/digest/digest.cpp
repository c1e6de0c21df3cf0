#include "tools/cordon/digest/digest.h"

#include <sha2.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/base/encodings.h"
#include "platform/base/host_io.h"

namespace cordon {
namespace {

class Sha256 {
 public:
  Sha256() { SHA256Init(&state_); }

  void add(Bytes bytes) {
    SHA256Update(&state_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }
  std::string finish() {
    std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
    SHA256Final(digest.data(), &state_);
    return {digest.begin(), digest.end()};
  }

 private:
  SHA2_CTX state_{};
};

}  // namespace

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.add(text_bytes(bytes));
  return hash.finish();
}

Result<std::string> sha256_of_file(int fd) {
  Sha256 hash;
  std::vector<std::byte> buffer(256 * kKiB);
  while (const size_t size = TRY(host::read(fd, buffer))) hash.add(Bytes(buffer).first(size));
  return hash.finish();
}

std::string make_secret(size_t size) {
  std::string bytes(size, '\0');
  CHECK(TEMP_FAILURE_RETRY(getrandom(bytes.data(), size, 0)) == static_cast<ssize_t>(size));
  return to_hex(bytes);
}

// What the time of this comparison tells of a digest says nothing of the secret either.
bool is_same_secret(std::string_view one, std::string_view other) {
  const std::string first = sha256(one);
  const std::string second = sha256(other);
  int difference = 0;
  for (size_t index = 0; index < first.size(); ++index) difference |= first[index] ^ second[index];
  return difference == 0;
}

}  // namespace cordon
