// Coupling coefficients for real harmonics, usable at build time and at run time.
#pragma once

#include <vector>

namespace deltace {
namespace detail {

constexpr int magnitude(int n) { return n < 0 ? -n : n; }
constexpr int parity_sign(int n) { return n % 2 ? -1 : 1; }

constexpr long double factorial(int n) {
  long double product = 1;
  for (int k = 2; k <= n; ++k) product *= k;
  return product;
}

/// Newton's iteration falls monotonically from above, so it stops at the last change.
constexpr long double square_root(long double x) {
  if (x <= 0) return 0;
  long double root = x < 1 ? 1 : x;
  while (true) {
    const long double next = (root + x / root) / 2;
    if (next >= root) return root;
    root = next;
  }
}

/// <a p, b q | c p+q> for complex harmonics, by Racah's formula.
constexpr long double complex_coupling(int a, int p, int b, int q, int c) {
  long double sum = 0, size = 0;
  for (int k = 0; k <= a + b - c && k <= a - p && k <= b + q; ++k) {
    if (c - b + p + k < 0 || c - a - q + k < 0) continue;
    const long double term =
        1 / (factorial(k) * factorial(a + b - c - k) * factorial(a - p - k) * factorial(b + q - k) *
             factorial(c - b + p + k) * factorial(c - a - q + k));
    sum += parity_sign(k) * term;
    size += term;
  }
  if (sum * sum < 1e-28L * size * size) return 0;
  const long double triangle = (2 * c + 1) * factorial(c + a - b) * factorial(c - a + b) *
                               factorial(a + b - c) / factorial(a + b + c + 1);
  const long double norm = factorial(c + p + q) * factorial(c - p - q) * factorial(a - p) *
                           factorial(a + p) * factorial(b - q) * factorial(b + q);
  return (sum < 0 ? -1 : 1) * square_root(sum * norm * sum * triangle);
}

/// The weight of the real harmonic m in the complex harmonic p = ±m, less a factor i if m < 0.
constexpr long double real_weight(int p, int m) {
  if (m == 0) return 1;
  return (p > 0 ? parity_sign(p) : m < 0 ? -1 : 1) * square_root(0.5L);
}

}  // namespace detail

/// The weight of x[i] y[j] in component k of the coupling of x (degree a) and y (degree b) to
/// degree c. Orders run from -l to l; negative ones are the sine harmonics. For given a, b and c
/// the 2c + 1 components are orthonormal.
constexpr double clebsch_gordan(int a, int i, int b, int j, int c, int k) {
  using namespace detail;
  const int u = magnitude(i), v = magnitude(j), w = magnitude(k);
  // The factors of i multiply to this power, which is odd just when a + b + c is.
  const int power = (i < 0) + (j < 0) + 3 * (k < 0);
  if ((w != u + v && w != magnitude(u - v)) || (power + a + b + c) % 2) return 0;
  long double sum = 0;
  for (int p = -u; p <= u; p += u ? 2 * u : 1) {
    for (int q = -v; q <= v; q += v ? 2 * v : 1) {
      if (magnitude(p + q) != w) continue;
      sum += complex_coupling(a, p, b, q, c) * real_weight(p, i) * real_weight(q, j) *
             real_weight(p + q, k);
    }
  }
  return double(parity_sign(power / 2) * sum);
}

/// All the coefficients of one coupling, as [i + a][j + b][k + c].
inline std::vector<double> clebsch_gordan_tensor(int a, int b, int c) {
  std::vector<double> tensor;
  for (int i = -a; i <= a; ++i) {
    for (int j = -b; j <= b; ++j) {
      for (int k = -c; k <= c; ++k) tensor.push_back(clebsch_gordan(a, i, b, j, c, k));
    }
  }
  return tensor;
}

}  // namespace deltace
