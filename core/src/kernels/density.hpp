// Stage 5: the densities, A[channel][m] = sum over bonds of R[column] Y[m].
#pragma once

#include "harmonics.hpp"
#include "radial.hpp"

namespace deltace::DELTACE_ISA {

/// Slots are summed this many at a time, so that their harmonics and radials stay in cache.
constexpr int kSlotsPerPass = 16;

struct Strided {
  const Vector* first;
  int stride;
};

/// A register tile of Rows channels by Size components.
template <int Rows, int Size>
DELTACE_INLINE void density_tile(const Channel* channels, Strided radials, Strided harmonics,
                                 int slots, Vector* values) {
  Vector tile[Rows][Size];
  DELTACE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    DELTACE_UNROLL
    for (int m = 0; m < Size; ++m) tile[r][m] = Vector{};
  }
  const Vector *radial = radials.first, *harmonic = harmonics.first;
  do {
    Vector factor[Rows];
    DELTACE_UNROLL
    for (int r = 0; r < Rows; ++r) factor[r] = radial[channels[r].column];
    DELTACE_UNROLL
    for (int m = 0; m < Size; ++m) {
      DELTACE_UNROLL
      for (int r = 0; r < Rows; ++r) tile[r][m] += factor[r] * harmonic[m];
    }
    radial += radials.stride;
    harmonic += harmonics.stride;
  } while (--slots);
  DELTACE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    Vector* const target = values + channels[r].offset;
    DELTACE_UNROLL
    for (int m = 0; m < Size; ++m) target[m] += tile[r][m];
  }
}

template <int Size>
DELTACE_KERNEL void density_piece(const Channel* channels, int count, Strided radials,
                                  Strided harmonics, int slots, Vector* values) {
  constexpr int kFit = (kRegisters - 1) / (Size + 1), kRows = kFit < 8 ? kFit : 8;
  for (; count > kRows; count -= kRows, channels += kRows) {
    density_tile<kRows, Size>(channels, radials, harmonics, slots, values);
  }
  as_constant<kRows>(count, [&](auto rows) {
    density_tile<rows, Size>(channels, radials, harmonics, slots, values);
  });
}

DELTACE_KERNEL inline void slot_harmonics(int top_l, SlotRange slots, Vector* harmonics,
                                          int stride) {
  for (int k = 0; k < slots.count; ++k, harmonics += stride) {
    const auto& [x, y, z] = slots.first[k].direction;
    harmonics[0] = splat(1);
    harmonics_of(top_l, x, y, z, harmonics);
  }
}

/// Runs the stages from the bonds to the densities. Returns the radials of all slots, group after
/// group, for the reverse pass.
inline const Vector* densities(const SitePlan& plan, const Environment& environment,
                               Workspace& workspace, Vector* values) {
  size_t radial_count = 0;
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    radial_count += size_t(environment.groups[g].count) * radial_stride(plan.groups[g]);
  }
  Vector* radials = workspace.radials.reserve<Vector>(radial_count);
  Vector* const harmonics = workspace.harmonics.reserve<Vector>(kSlotsPerPass * kMaxHarmonics);
  values[0] = splat(1);
  clear(values + 1, plan.density_end - 1);

  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const Group& group = plan.groups[g];
    const int stride = radial_stride(group), harmonic_stride = harmonic_count(group.top_l) | 1;
    locate_intervals(plan, group, environment.groups[g]);
    for (auto [first, left] = environment.groups[g]; left > 0;) {
      const SlotRange pass{first, first_piece(left, kSlotsPerPass)};
      radial_functions(group, pass, radials);
      slot_harmonics(group.top_l, pass, harmonics, harmonic_stride);
      ascend<0, kMaxDensityL>(group.top_l, [&](auto degree) {
        constexpr int l = degree;
        const int begin = group.first_of_l[l], count = group.first_of_l[l + 1] - begin;
        in_pieces<2 * l + 1, kRegisters == 32 ? 9 : 5>([&](auto start, auto size) {
          density_piece<size>(group.channels.data() + begin, count, {radials, stride},
                              {harmonics + l * l + start, harmonic_stride}, pass.count,
                              values + start);
        });
      });
      radials += pass.count * stride;
      first += pass.count;
      left -= pass.count;
    }
  }
  return workspace.radials.data<Vector>();
}

}  // namespace deltace::DELTACE_ISA
