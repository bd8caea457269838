// Picking some lanes of a vector of indices. Vector extensions cannot say this well, so x86 gets
// its own instructions.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "simd.hpp"

namespace deltace::DELTACE_ISA {

typedef int32_t Indices __attribute__((vector_size(4 * kLanes), aligned(4)));

DELTACE_INLINE Indices load_indices(const int32_t* source) {
  return *reinterpret_cast<const Indices*>(source);
}

#if defined(__AVX512F__)

/// A bit for each lane that is below the limit, or is NaN.
DELTACE_INLINE unsigned lanes_below(Vector x, Vector limit) {
  return _mm512_cmp_pd_mask(x, limit, _CMP_NGE_UQ);
}

DELTACE_INLINE unsigned lanes_equal(Indices x, int32_t value) {
  return _mm256_cmpeq_epi32_mask(__m256i(x), _mm256_set1_epi32(value));
}

/// The lanes whose bits are set, moved to the front. The rest are unspecified.
DELTACE_INLINE Indices compress(Indices x, unsigned bits) {
  return Indices(_mm256_mask_compress_epi32(__m256i(x), __mmask8(bits), __m256i(x)));
}

#elif defined(__AVX2__)

DELTACE_INLINE unsigned lanes_below(Vector x, Vector limit) {
  return _mm256_movemask_pd(_mm256_cmp_pd(x, limit, _CMP_NGE_UQ));
}

DELTACE_INLINE unsigned lanes_equal(Indices x, int32_t value) {
  return _mm_movemask_ps(__m128(x == value));
}

struct SetLanes {
  int32_t of[16][4]{};
  constexpr SetLanes() {
    for (int bits = 0; bits < 16; ++bits) {
      for (int lane = 0, count = 0; lane < 4; ++lane) {
        if (bits >> lane & 1) of[bits][count++] = lane;
      }
    }
  }
};
constexpr SetLanes kSetLanes{};

DELTACE_INLINE Indices compress(Indices x, unsigned bits) {
  return Indices(_mm_permutevar_ps(__m128(x), __m128i(load_indices(kSetLanes.of[bits]))));
}

#else

DELTACE_INLINE unsigned lanes_below(Vector x, Vector limit) {
  return unsigned(!(x[0] >= limit[0])) | unsigned(!(x[1] >= limit[1])) << 1;
}

DELTACE_INLINE unsigned lanes_equal(Indices x, int32_t value) {
  return (x[0] == value) | (x[1] == value) << 1;
}

DELTACE_INLINE Indices compress(Indices x, unsigned bits) { return Indices{x[~bits & 1], x[1]}; }

#endif

/// Writes the chosen lanes at `end`, which needs room for a whole vector. Returns the new end.
DELTACE_INLINE int32_t* append(Indices x, unsigned bits, int32_t* end) {
  *reinterpret_cast<Indices*>(end) = compress(x, bits);
  return end + (kLanes == 2 ? bits - (bits >> 1) : __builtin_popcount(bits));
}

}  // namespace deltace::DELTACE_ISA
