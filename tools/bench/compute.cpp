// compute ROUNDS: counts the primes below ten million that many times, and prints the microseconds
// that it took. It runs inside the sandbox, in 1 MiB, and makes no syscall while the clock runs.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/base/check.h"
#include "tools/bench/timing.h"

namespace cordon::bench {
namespace {

constexpr size_t kLimit = 10'000'000;
constexpr size_t kPrimesBelowLimit = 664'579;
constexpr size_t kWindow = kMiB;

// Every composite number below kLimit is a multiple of one of these.
std::vector<size_t> small_primes() {
  std::vector<size_t> primes;
  for (size_t number = 2; number * number < kLimit; ++number) {
    const auto divides = [&](size_t prime) { return number % prime == 0; };
    if (std::none_of(primes.begin(), primes.end(), divides)) primes.push_back(number);
  }
  return primes;
}

// The sieve of Eratosthenes, one window at a time.
size_t count_primes(std::span<const size_t> factors, std::span<char> window) {
  size_t count = 0;
  for (size_t first = 2; first < kLimit; first += window.size()) {
    const std::span is_prime = window.first(std::min(window.size(), kLimit - first));
    std::fill(is_prime.begin(), is_prime.end(), 1);
    for (const size_t factor : factors) {
      const size_t multiple = std::max(factor, (first + factor - 1) / factor) * factor;
      for (size_t at = multiple - first; at < is_prime.size(); at += factor) is_prime[at] = 0;
    }
    for (const char mark : is_prime) count += static_cast<size_t>(mark);
  }
  return count;
}

double time_rounds(long rounds) {
  const std::vector<size_t> factors = small_primes();
  std::vector<char> window(kWindow);
  const double start = microseconds_now();
  for (; rounds > 0; --rounds) CHECK(count_primes(factors, window) == kPrimesBelowLimit);
  return microseconds_now() - start;
}

}  // namespace
}  // namespace cordon::bench

int main(int count, char** values) {
  const std::span arguments(values, static_cast<size_t>(count));
  const long rounds = arguments.size() == 2 ? std::strtol(arguments[1], nullptr, 10) : 0;
  if (rounds < 1) {
    std::fputs("usage: compute ROUNDS\n", stderr);
    return 2;
  }
  std::printf("%f\n", cordon::bench::time_rounds(rounds));
  return 0;
}
