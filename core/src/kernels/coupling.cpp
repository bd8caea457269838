#include "coupling.hpp"

#include "deltace/clebsch_gordan.hpp"

namespace deltace::DELTACE_ISA {
namespace {

/// The product of two components feeds at most two components of the result.
template <int A, int B, int C>
struct Coefficients {
  struct Pair {
    int count;
    int product[2];
    double weight[2];
  } of[2 * A + 1][2 * B + 1]{};

  constexpr Coefficients() {
    for (int i = -A; i <= A; ++i) {
      for (int j = -B; j <= B; ++j) {
        Pair& pair = of[i + A][j + B];
        for (int k = -C; k <= C; ++k) {
          const double weight = clebsch_gordan(A, i, B, j, C, k);
          if (weight == 0) continue;
          pair.product[pair.count] = k + C;
          pair.weight[pair.count++] = weight;
        }
      }
    }
  }
};

template <int A, int B, int C>
constexpr Coefficients<A, B, C> kCoefficients{};

template <int Size>
DELTACE_INLINE void copy(const Vector* source, Vector* target) {
  DELTACE_UNROLL
  for (int m = 0; m < Size; ++m) target[m] = source[m];
}

template <int A, int B, int C>
void forward(const CouplingRun& run, const Vector* lefts, const Vector* rights, Vector* products) {
  for (const Link& link : run.links) {
    const Vector *left = lefts + link.left, *right = rights + link.right;
    Vector product[2 * C + 1];
    bool started[2 * C + 1] = {};
    DELTACE_UNROLL
    for (int i = 0; i < 2 * A + 1; ++i) {
      DELTACE_UNROLL
      for (int j = 0; j < 2 * B + 1; ++j) {
        const auto& pair = kCoefficients<A, B, C>.of[i][j];
        const Vector both = left[i] * right[j];
        DELTACE_UNROLL
        for (int t = 0; t < 2; ++t) {
          if (t >= pair.count) continue;
          const int k = pair.product[t];
          product[k] = started[k] ? product[k] + pair.weight[t] * both : pair.weight[t] * both;
          started[k] = true;
        }
      }
    }
    copy<2 * C + 1>(product, products + link.product);
  }
}

template <int A, int B, int C>
void reverse(const CouplingRun& run, const Vector* values, Vector* gradients) {
  for (const Link link : run.links) {
    Vector right[2 * B + 1], by_right[2 * B + 1], by_product[2 * C + 1];
    copy<2 * B + 1>(values + link.right, right);
    copy<2 * C + 1>(gradients + link.product, by_product);
    DELTACE_UNROLL
    for (int j = 0; j < 2 * B + 1; ++j) by_right[j] = -Vector{};  // adding to -0 compiles away
    DELTACE_UNROLL
    for (int i = 0; i < 2 * A + 1; ++i) {
      const Vector left = (values + link.left)[i];
      Vector by_left = -Vector{};
      DELTACE_UNROLL
      for (int j = 0; j < 2 * B + 1; ++j) {
        const auto& pair = kCoefficients<A, B, C>.of[i][j];
        if (pair.count == 0) continue;
        Vector by_both = pair.weight[0] * by_product[pair.product[0]];
        if (pair.count == 2) by_both += pair.weight[1] * by_product[pair.product[1]];
        by_left += by_both * right[j];
        by_right[j] += by_both * left;
      }
      (gradients + link.left)[i] += by_left;
    }
    DELTACE_UNROLL
    for (int j = 0; j < 2 * B + 1; ++j) (gradients + link.right)[j] += by_right[j];
  }
}

template <bool Adds>
DELTACE_KERNEL void contract(const Contraction& contraction, const Vector* x, const Vector* y,
                             Vector* result) {
  const auto *const first = contraction.entries.data(), *next = first;
  for (const int end : contraction.ends) {
    Vector sums[4] = {};
    for (; next < first + end; ++next) {
      DELTACE_UNROLL
      for (int k = 0; k < 4; ++k) {
        const auto& entry = (*next)[k];
        sums[k] += entry.weight * x[entry.first] * y[entry.second];
      }
    }
    const Vector total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    *result = Adds ? *result + total : total;
    ++result;
  }
}

void looped_forward(const CouplingRun& run, const Vector* lefts, const Vector* rights,
                    Vector* products) {
  for (const auto [left, right, product] : run.links) {
    contract<false>(run.table->product, lefts + left, rights + right, products + product);
  }
}

void looped_reverse(const CouplingRun& run, const Vector* values, Vector* gradients) {
  for (const auto [left, right, product] : run.links) {
    contract<true>(run.table->by_left, gradients + product, values + right, gradients + left);
    contract<true>(run.table->by_right, gradients + product, values + left, gradients + right);
  }
}

struct Kind {
  decltype(&couple) forward;
  decltype(&couple_reverse) reverse;
};

constexpr int kSpan = kMaxUnrolledL + 1;

template <int Index>
constexpr Kind kind_at() {
  constexpr int a = Index / kSpan / kSpan, b = Index / kSpan % kSpan, c = Index % kSpan;
  if constexpr (is_unrolled(a, b, c)) return {forward<a, b, c>, reverse<a, b, c>};
  return {looped_forward, looped_reverse};
}

template <int... Index>
Kind kind_of(const CouplingRun& run, std::integer_sequence<int, Index...>) {
  static constexpr Kind kinds[] = {kind_at<Index>()...};
  if (run.table) return {looped_forward, looped_reverse};
  return kinds[(run.left_l * kSpan + run.right_l) * kSpan + run.l];
}

constexpr auto kAllKinds = std::make_integer_sequence<int, kSpan * kSpan * kSpan>{};

}  // namespace

void couple(const CouplingRun& run, const Vector* lefts, const Vector* rights, Vector* products) {
  kind_of(run, kAllKinds).forward(run, lefts, rights, products);
}

void couple_reverse(const CouplingRun& run, const Vector* values, Vector* gradients) {
  kind_of(run, kAllKinds).reverse(run, values, gradients);
}

}  // namespace deltace::DELTACE_ISA
