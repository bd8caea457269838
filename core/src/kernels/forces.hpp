// Stage 9: from dE/dA to the gradient by each bond, and from there to forces and virials.
#pragma once

#include "harmonics.hpp"
#include "radial.hpp"
#include "site_energy.hpp"

namespace deltace::DELTACE_ISA {

/// Sums dE/dA over the channels of one l, against the radials into dE/dY (added to what the
/// recurrence has left there) and against their slopes into the returned dE/dr.
template <int L>
DELTACE_INLINE Vector sum_channels(const Group& group, const Vector* radials,
                                   const Vector* gradients, const Vector* harmonics,
                                   Vector* __restrict by_harmonic) {
  const Channel* const begin = group.channels.data() + group.first_of_l[L];
  const Channel* const end = group.channels.data() + group.first_of_l[L + 1];
  const Vector* const slopes = radials + slope_offset(group);
  Vector by_length = -Vector{};
  in_pieces<2 * L + 1, (kRegisters - 3) / 2>([&](auto start, auto piece) {
    constexpr int size = piece;
    Vector with_value[size], with_slope[size];
    DELTACE_UNROLL
    for (int m = 0; m < size; ++m) {
      with_value[m] = L ? by_harmonic[L * L + start + m] : Vector{};
      with_slope[m] = Vector{};
    }
    for (const Channel* channel = begin; channel < end; ++channel) {
      const Vector value = radials[channel->column], slope = slopes[channel->column];
      const Vector* const gradient = gradients + channel->offset + start;
      DELTACE_UNROLL
      for (int m = 0; m < size; ++m) {
        with_value[m] += gradient[m] * value;
        with_slope[m] += gradient[m] * slope;
      }
    }
    DELTACE_UNROLL
    for (int m = 0; m < size; ++m) {
      if (L) by_harmonic[L * L + start + m] = with_value[m];
      by_length += L ? with_slope[m] * harmonics[L * L + start + m] : with_slope[m];
    }
  });
  return by_length;
}

/// Never forms the gradients of the harmonics: sums dE/dY first, then reverses the recurrence once.
DELTACE_KERNEL inline void bond_gradients(const Group& group, SlotRange slots,
                                          const Vector* radials, const Vector* gradients) {
  const int top_l = group.top_l, stride = radial_stride(group);
  Vector harmonics[kMaxHarmonics], by_harmonic[kMaxHarmonics];
  harmonics[0] = splat(1);
  for (Slot* slot = slots.first; slot < slots.first + slots.count; ++slot, radials += stride) {
    const Vector direction[3] = {slot->direction[0], slot->direction[1], slot->direction[2]};
    harmonics_of(top_l, direction[0], direction[1], direction[2], harmonics);
    Vector by_length{}, by_direction[3] = {};
    descend<0, kMaxDensityL>(top_l, [&](auto degree) {
      constexpr int l = degree;
      if (l > 0 && (l == top_l || l == kMaxDensityL)) {
        DELTACE_UNROLL
        for (int k = (l - 1) * (l - 1); k < (l + 1) * (l + 1); ++k) by_harmonic[k] = Vector{};
      }
      by_length += sum_channels<l>(group, radials, gradients, harmonics, by_harmonic);
      if constexpr (l > 0) harmonics_reverse<l>(direction, harmonics, by_harmonic, by_direction);
    });
    const Vector along = by_direction[0] * direction[0] + by_direction[1] * direction[1] +
                         by_direction[2] * direction[2];
    const Vector inverse = slot->inverse_length;
    by_length -= along * inverse;
    DELTACE_UNROLL
    for (int a = 0; a < 3; ++a) {
      slot->gradient[a] = by_direction[a] * inverse + by_length * direction[a];
    }
  }
}

DELTACE_KERNEL inline void add_atom_virials(const Environment& environment, SlotRange slots,
                                            Vector scale, const PerAtom& out) {
  for (const Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    Vector virial[9];
    for (int k = 0; k < 9; ++k) {
      virial[k] =
          -scale * slot->length * slot->direction[kRowAxis[k]] * slot->gradient[kColumnAxis[k]];
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const size_t atom = environment.atoms[lane], neighbour = slot->neighbour[lane];
      for (int k = 0; out.virials && k < 6; ++k) {
        const double half = (virial[k][lane] + virial[k < 3 ? k : k + 3][lane]) / 4;
        out.virials[6 * atom + k] += half;
        out.virials[6 * neighbour + k] += half;
      }
      for (int k = 0; out.centroid_virials && k < 9; ++k) {
        out.centroid_virials[9 * neighbour + k] += virial[k][lane];
      }
    }
  }
}

DELTACE_INLINE Vector scales_of(const Atoms& atoms, const Batch& batch) {
  Vector scale = splat(1);
  for (int lane = 0; atoms.scale_of_type && lane < batch.count; ++lane) {
    scale[lane] = atoms.scale_of_type[atoms.types[batch.atoms[lane]]];
  }
  return scale;
}

/// The forces of successive atoms lie Stride numbers apart.
template <size_t Stride>
DELTACE_INLINE void subtract_from_neighbours(const Slot& slot, const Vector (&gradient)[3],
                                             double* forces) {
  DELTACE_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    double* const force = forces + Stride * size_t(slot.neighbour[lane]);
    DELTACE_UNROLL
    for (int a = 0; a < 3; ++a) force[a] -= gradient[a][lane];
  }
}

/// Marks the pages of a batch's atoms and of their neighbours; see Tally::touched.
DELTACE_KERNEL inline void mark_touched(const SitePlan& plan, const Environment& environment,
                                        unsigned char* touched) {
  for (const int atom : environment.atoms) touched[atom >> kPageShift] = 1;
  for (size_t g = 0; g < plan.groups.size(); ++g) {
    const auto [slots, count] = environment.groups[g];
    for (const Slot* slot = slots; slot < slots + count; ++slot) {
      DELTACE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) touched[slot->neighbour[lane] >> kPageShift] = 1;
    }
  }
}

struct CentreSums {
  Vector force[3];
  Vector virial[6];
};

DELTACE_KERNEL inline void add_to_neighbours(SlotRange slots, Vector scale, double* forces,
                                             CentreSums& centre) {
  CentreSums sums = centre;
  for (const Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    Vector gradient[3];
    DELTACE_UNROLL
    for (int a = 0; a < 3; ++a) sums.force[a] += gradient[a] = scale * slot->gradient[a];
    DELTACE_UNROLL
    for (int k = 0; k < 6; ++k) {
      sums.virial[k] -= slot->length * slot->direction[kRowAxis[k]] * gradient[kColumnAxis[k]];
    }
    subtract_from_neighbours<3>(*slot, gradient, forces);
  }
  centre = sums;
}

}  // namespace deltace::DELTACE_ISA
