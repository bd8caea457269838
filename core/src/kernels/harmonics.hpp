// Stage 4: real spherical harmonics of unit vectors, by recurrence. Y_lm is at l² + l + m, and the
// squares of one l sum to 2l + 1.
#pragma once

#include "deltace/clebsch_gordan.hpp"
#include "deltace/model.hpp"
#include "simd.hpp"

namespace deltace::DELTACE_ISA {

constexpr int harmonic_count(int top_l) { return (top_l + 1) * (top_l + 1); }
constexpr int kMaxHarmonics = harmonic_count(kMaxDensityL);

/// Y(l, ±m) = up[m] z Y(l-1, ±m) - back[m] Y(l-2, ±m) for m < l. The two with m = l are the real
/// and imaginary parts of `outer` (x + iy) (Y(l-1, l-1) + i Y(l-1, 1-l)).
template <int L>
struct Recurrence {
  double up[L]{}, back[L]{};
  double outer = double(detail::square_root((L == 1 ? 2 : 1) * (2 * L + 1) / (2.0L * L)));

  constexpr Recurrence() {
    for (int m = 0; m < L; ++m) {
      const long double gap = L * L - m * m;
      up[m] = double(detail::square_root((4 * L * L - 1) / gap));
      back[m] = double(
          detail::square_root((2 * L + 1) * ((L - 1) * (L - 1) - m * m) / ((2 * L - 3) * gap)));
    }
  }
};

template <int L>
constexpr Recurrence<L> kRecurrence{};

/// `Number` is a Vector, or anything with its arithmetic. `harmonics[0]` must hold 1.
template <class Number>
DELTACE_INLINE void harmonics_of(int top_l, Number x, Number y, Number z,
                                 Number* __restrict harmonics) {
  ascend<1, kMaxDensityL>(top_l, [&](auto degree) {
    constexpr int l = degree;
    constexpr auto& step = kRecurrence<l>;
    Number* const now = harmonics + l * l + l;
    if constexpr (l == 1) {
      now[-1] = step.outer * y;
      now[0] = step.outer * z;
      now[1] = step.outer * x;
    } else {
      const Number *const last = now - 2 * l, *const before = last - 2 * (l - 1);
      DELTACE_UNROLL
      for (int m = 1 - l; m < l; ++m) {
        const int order = m < 0 ? -m : m;
        Number value = (step.up[order] * z) * last[m];
        if (order < l - 1) value = value - step.back[order] * before[m];
        now[m] = value;
      }
      now[l] = step.outer * (x * last[l - 1] - y * last[1 - l]);
      now[-l] = step.outer * (x * last[1 - l] + y * last[l - 1]);
    }
  });
}

/// Takes dE/dY of degree L back through one step of the recurrence: adds to dE/dY of the two
/// degrees below, and to the gradient by the direction, whose part along the bond is arbitrary.
template <int L>
DELTACE_INLINE void harmonics_reverse(const Vector (&direction)[3], const Vector* harmonics,
                                      Vector* __restrict by_harmonic, Vector (&gradient)[3]) {
  constexpr auto& step = kRecurrence<L>;
  const auto& [x, y, z] = direction;
  Vector* const now = by_harmonic + L * L + L;
  if constexpr (L == 1) {
    gradient[0] += step.outer * now[1];
    gradient[1] += step.outer * now[-1];
    gradient[2] += step.outer * now[0];
  } else {
    Vector *const last = now - 2 * L, *const before = last - 2 * (L - 1);
    const Vector* const lower = harmonics + L * L - L;
    Vector by_z[2] = {};
    DELTACE_UNROLL
    for (int m = 1 - L; m < L; ++m) {
      const int order = m < 0 ? -m : m;
      const Vector scaled = step.up[order] * now[m];
      by_z[order & 1] += scaled * lower[m];
      last[m] += scaled * z;
      if (order < L - 1) before[m] = -step.back[order] * now[m];
    }
    const Vector real = step.outer * now[L], imaginary = step.outer * now[-L];
    gradient[0] += real * lower[L - 1] + imaginary * lower[1 - L];
    gradient[1] += imaginary * lower[L - 1] - real * lower[1 - L];
    gradient[2] += by_z[0] + by_z[1];
    last[L - 1] += real * x + imaginary * y;
    last[1 - L] += imaginary * x - real * y;
  }
}

}  // namespace deltace::DELTACE_ISA
