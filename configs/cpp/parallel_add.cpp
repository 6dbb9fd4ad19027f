// c = a + b as a parallel loop. OpenMP takes its thread count from the sweep's `threads`.
#include <benchmark/benchmark.h>

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace {

constexpr std::uint32_t kSeed = 0x12345678;
constexpr double kTolerance = 1e-5;

class ParallelAdd : public benchmark::Fixture {
 public:
  using benchmark::Fixture::SetUp;

  void SetUp(const benchmark::State& state) override {
    size_ = state.range(0);
    std::mt19937 generator(kSeed);
    std::uniform_real_distribution<float> uniform(0, 1);
    for (auto* input : {&a_, &b_}) {
      input->resize(size_);
      for (float& value : *input) value = uniform(generator);
    }
    c_.assign(size_, NAN);  // An element that the loop misses fails the check.
  }

 protected:
  void Add() {
    const float* a = a_.data();
    const float* b = b_.data();
    float* c = c_.data();
    const std::int64_t size = size_;
#pragma omp parallel for simd schedule(static)
    for (std::int64_t i = 0; i < size; ++i) c[i] = a[i] + b[i];
    benchmark::DoNotOptimize(c);
    benchmark::ClobberMemory();
  }

  bool SumIsRight() const {
    for (std::int64_t i = 0; i < size_; ++i) {
      const double expected = static_cast<double>(a_[i]) + b_[i];
      if (!(std::abs(c_[i] - expected) <= kTolerance)) return false;
    }
    return true;
  }

  std::int64_t size_ = 0;
  std::vector<float> a_, b_, c_;
};

BENCHMARK_DEFINE_F(ParallelAdd, Floats)(benchmark::State& state) {
  Add();
  if (!SumIsRight()) {
    state.SkipWithError("c differs from a + b by more than 1e-5");
    return;
  }
  for (auto _ : state) Add();
  state.counters["tasks"] = benchmark::Counter(size_, benchmark::Counter::kIsIterationInvariantRate);
}

// Without UseRealTime, `tasks` would be a rate over the CPU time of the main thread alone.
BENCHMARK_REGISTER_F(ParallelAdd, Floats)->Arg(4096)->Arg(65536)->Arg(1048576)->UseRealTime();

}  // namespace

BENCHMARK_MAIN();
