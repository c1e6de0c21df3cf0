#include "kvm/clock/host/forecaster.h"

#include <algorithm>
#include <utility>

namespace cordon::kvm {
namespace {

// In ticks, whose true rate is near enough on any machine.
constexpr uint64_t kMicrosecond = 2500;
// A sample that took longer was interrupted, and does not tell when its clocks were read.
constexpr uint64_t kWidestSample = 20 * kMicrosecond;
constexpr int kSampleAttempts = 3;
constexpr uint64_t kShortestMeasurement = 100 * kMicrosecond;

constexpr Duration kFirstValidity = Duration::microseconds(200);
constexpr Duration kLongestValidity = Duration::milliseconds(250);
// A forecast lasts at most this many times as long as the one before, and as the measurement behind
// it. So it is wrong by only a few times the error of a sample.
constexpr int64_t kGrowth = 4;
// If the old slope misses the host's clock by more, the counter jumped, the host slept, or its
// clock changed pace. The new slope may then be far from true, and is not trusted for long.
constexpr Duration kLargestMiss = Duration::microseconds(100);

// `time` divided by ticks is a slope, and divided by a slope is ticks.
uint64_t fixed_quotient(Duration time, uint64_t divisor) {
  const auto nanoseconds = static_cast<uint64_t>(std::max(time, Duration()).in_nanoseconds());
  const __uint128_t quotient = (__uint128_t{nanoseconds} << ClockLine::kFractionBits) / divisor;
  return static_cast<uint64_t>(std::min<__uint128_t>(quotient, UINT64_MAX));
}

// `reading` was taken while the monotonic clock was between `earliest` and `latest`. An offset that
// fits is kept, and a new one errs low, so only a step of the host's makes it fall.
void fit_offset(Duration& offset, Duration reading, Duration earliest, Duration latest) {
  if (offset < reading - latest || offset > reading - earliest) offset = reading - latest;
}

ClockLine shifted(ClockLine line, Duration offset) {
  return {(Duration::nanoseconds(line.base) + offset).in_nanoseconds(), line.slope};
}

}  // namespace

Forecaster::Forecaster(platform::Host& native, Counter counter)
    : native_(native), counter_(std::move(counter)) {
  renew();
}

const Forecast& Forecaster::renew() {
  Sample sample = take_sample();
  for (int i = 1; i < kSampleAttempts && sample.width > kWidestSample; ++i) sample = take_sample();
  const uint64_t span = sample.width > kWidestSample ? 0 : learn(sample);
  fit_offset(realtime_offset_, sample.realtime, sample.earliest, sample.monotonic);
  fit_offset(boottime_offset_, sample.boottime, sample.earliest, sample.monotonic);

  const ClockLine monotonic = steer(Clock::kMonotonic, sample.monotonic, monotonic_slope_, span);
  const ClockLine raw = steer(Clock::kMonotonicRaw, sample.raw, raw_slope_, span);
  forecast_ = {
      sample.counter,
      span,
      {shifted(monotonic, realtime_offset_), monotonic, raw, shifted(monotonic, boottime_offset_)}};
  return forecast_;
}

Forecaster::Sample Forecaster::take_sample() {
  Sample sample{};
  const uint64_t before = counter_();
  sample.earliest = native_.now(Clock::kMonotonic);
  sample.raw = native_.now(Clock::kMonotonicRaw);
  sample.realtime = native_.now(Clock::kRealtime);
  sample.boottime = native_.now(Clock::kBoottime);
  sample.monotonic = native_.now(Clock::kMonotonic);
  sample.counter = counter_();
  sample.width = sample.counter - before;
  return sample;
}

// Measures the slopes, and returns for how many ticks they may be used.
uint64_t Forecaster::learn(const Sample& sample) {
  if (!anchor_ || sample.counter < anchor_->counter) {
    anchor_ = sample;
    validity_ = {};
    return 0;
  }
  const Sample from = *anchor_;
  const uint64_t ticks = sample.counter - from.counter;
  if (ticks < kShortestMeasurement) return 0;
  anchor_ = sample;

  const Duration expected =
      ClockLine{from.monotonic.in_nanoseconds(), monotonic_slope_}.after(ticks);
  const Duration miss = std::max(expected - sample.monotonic, sample.monotonic - expected);
  const bool steady = !validity_.is_zero() && miss <= kLargestMiss;
  validity_ = steady ? std::min(validity_ * kGrowth, kLongestValidity) : kFirstValidity;
  monotonic_slope_ = fixed_quotient(sample.monotonic - from.monotonic, ticks);
  raw_slope_ = fixed_quotient(sample.raw - from.raw, ticks);
  if (monotonic_slope_ == 0) return 0;

  // A slope that is far too low would make even the first validity last for ages.
  const uint64_t trusted = kGrowth * (steady ? ticks : kShortestMeasurement);
  return std::min(fixed_quotient(validity_, monotonic_slope_), trusted);
}

// The line that meets the host's clock after `span`, or comes as near as it can at half speed.
ClockLine Forecaster::steer(Clock clock, Duration host_time, uint64_t host_slope,
                            uint64_t span) const {
  const Duration base = std::max(host_time, forecast_.line(clock).after(forecast_.span));
  if (span == 0) return {base.in_nanoseconds(), 0};
  const uint64_t brake = std::min(fixed_quotient(base - host_time, span), host_slope / 2);
  return {base.in_nanoseconds(), host_slope - brake};
}

}  // namespace cordon::kvm
