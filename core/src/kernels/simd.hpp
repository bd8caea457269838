// The vector type of one instruction set. The build defines DELTACE_ISA, the namespace's name.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

// The sanitizers take half an hour to compile unrolled code, so the fuzzer gets plain loops.
#ifdef DELTACE_FUZZ
#define DELTACE_INLINE inline
#define DELTACE_KERNEL
#define DELTACE_UNROLL
#else
#define DELTACE_INLINE inline __attribute__((always_inline))
#define DELTACE_KERNEL __attribute__((noinline, flatten))
#define DELTACE_UNROLL _Pragma("GCC unroll 64")
#endif

namespace deltace::DELTACE_ISA {

#if defined(__AVX512F__)
constexpr int kLanes = 8, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 4, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 2, kRegisters = 32;
#else
constexpr int kLanes = 2, kRegisters = 16;
#endif

/// One number for each atom of a batch.
typedef double Vector __attribute__((vector_size(8 * kLanes)));
typedef double UnalignedVector __attribute__((vector_size(8 * kLanes), aligned(8)));
typedef int64_t Mask __attribute__((vector_size(8 * kLanes)));

DELTACE_INLINE Vector splat(double x) { return x - Vector{}; }

DELTACE_INLINE Vector square_root(Vector x) {
  Vector root;
  DELTACE_UNROLL
  for (int k = 0; k < kLanes; ++k) root[k] = __builtin_sqrt(x[k]);
  return root;
}

DELTACE_INLINE double sum(Vector x) {
  double total = 0;
  DELTACE_UNROLL
  for (int k = 0; k < kLanes; ++k) total += x[k];
  return total;
}

DELTACE_INLINE bool any(Mask mask) {
  int64_t bits = 0;
  DELTACE_UNROLL
  for (int k = 0; k < kLanes; ++k) bits |= mask[k];
  return bits != 0;
}

DELTACE_INLINE void clear(Vector* target, int count) {
  __builtin_memset(target, 0, count * sizeof(Vector));
}

/// Lane k of the even (half 0) or odd (half 1) groups of `width` lanes of a and b.
constexpr int deal(int k, int width, int half) {
  if (width == 1) return (k & ~1) + half + (k & 1) * kLanes;
  return (k / 2 * 2 + half) * 2 + k % 2;
}

template <int Width, int Half, int... K>
DELTACE_INLINE Vector shuffle(Vector a, Vector b, std::integer_sequence<int, K...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, deal(K, Width, Half)...);
#else
  return __builtin_shuffle(a, b, Mask{deal(K, Width, Half)...});
#endif
}

/// Transposes a square in place, by shuffles that need no index register.
template <int Step = 1>
DELTACE_INLINE void transpose(Vector (&rows)[kLanes]) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes>{};
  DELTACE_UNROLL
  for (int k = 0; k < kLanes; ++k) {
    if (k & Step) continue;
    const Vector a = rows[k], b = rows[k + Step];
    rows[k] = shuffle<Step, 0>(a, b, lanes);
    rows[k + Step] = shuffle<Step, 1>(a, b, lanes);
  }
  if constexpr (2 * Step < kLanes) transpose<2 * Step>(rows);
}

template <int N>
using Int = std::integral_constant<int, N>;

/// Calls visit(Int<n>{}) for n from First to `last`, where last <= Limit.
template <int First, int Limit, class Visit>
DELTACE_INLINE void ascend(int last, Visit visit) {
  if (First > last) return;
  visit(Int<First>{});
  if constexpr (First < Limit) ascend<First + 1, Limit>(last, visit);
}

/// As `ascend`, from `last` down to First.
template <int First, int Limit, class Visit>
DELTACE_INLINE void descend(int last, Visit visit) {
  if (First > last) return;
  if constexpr (First < Limit) descend<First + 1, Limit>(last, visit);
  visit(Int<First>{});
}

/// Calls visit(Int<n>{}) for the one n from 1 to Limit that equals `value`, if any.
template <int Limit, class Visit>
DELTACE_INLINE void as_constant(int value, Visit visit) {
  if constexpr (Limit > 0) {
    if (value == Limit) return visit(Int<Limit>{});
    as_constant<Limit - 1>(value, visit);
  }
}

/// The size of the first of the fewest equal pieces, none over `limit`, that make up `size`.
constexpr int first_piece(int size, int limit) {
  const int pieces = (size + limit - 1) / limit;
  return (size + pieces - 1) / pieces;
}

/// Splits Size components into pieces that fit the registers: visit(Int<start>{}, Int<size>{}).
template <int Size, int Limit, int Start = 0, class Visit>
DELTACE_INLINE void in_pieces(Visit visit) {
  constexpr int piece = first_piece(Size - Start, Limit);
  visit(Int<Start>{}, Int<piece>{});
  if constexpr (Start + piece < Size) in_pieces<Size, Limit, Start + piece>(visit);
}

}  // namespace deltace::DELTACE_ISA
