// Derivatives that go forward from one slot's bonds, for the design matrix and for descriptors.
#pragma once

#include "harmonics.hpp"
#include "radial.hpp"

namespace deltace::DELTACE_ISA {

/// A number and its derivative along one axis.
struct Dual {
  Vector value, slope;
};
DELTACE_INLINE Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
DELTACE_INLINE Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
DELTACE_INLINE Dual operator*(double a, Dual b) { return {a * b.value, a * b.slope}; }
DELTACE_INLINE Dual operator*(Dual a, Dual b) {
  return {a.value * b.value, a.slope * b.value + a.value * b.slope};
}

/// The harmonics of a slot, with their derivatives by one axis of its bonds.
DELTACE_KERNEL inline void harmonics_along(int top_l, const Slot& slot, int axis, Dual* harmonics) {
  const Vector along = slot.direction[axis];
  Dual direction[3];
  for (int a = 0; a < 3; ++a) {
    direction[a] = {slot.direction[a],
                    (double(a == axis) - slot.direction[a] * along) * slot.inverse_length};
  }
  harmonics[0] = {splat(1), Vector{}};
  harmonics_of(top_l, direction[0], direction[1], direction[2], harmonics);
}

/// `along` is the direction's component on the axis of `harmonics`.
DELTACE_INLINE void add_density_tangents(const Group& group, Vector along, const Vector* radials,
                                         const Dual* harmonics, Vector* tangents) {
  for (int l = 0; l <= group.top_l; ++l) {
    for (int c = group.first_of_l[l]; c < group.first_of_l[l + 1]; ++c) {
      const auto [column, offset] = group.channels[c];
      const Dual radial{radials[column], radials[slope_offset(group) + column] * along};
      for (int m = 0; m <= 2 * l; ++m)
        tangents[offset + m] += (radial * harmonics[l * l + m]).slope;
    }
  }
}

/// Adds the first `count` lanes to a row.
DELTACE_INLINE void add_to_row(Vector part, int count, double* row) {
  if (count == kLanes) {
    *reinterpret_cast<UnalignedVector*>(row) += part;
  } else {
    for (int k = 0; k < count; ++k) row[k] += part[k];
  }
}

}  // namespace deltace::DELTACE_ISA
