// What one bond adds to the densities, with first and second derivatives by the bond.
#pragma once

#include "forces.hpp"

namespace deltace::DELTACE_ISA {

/// A function of a bond. Second derivatives are in the order of kRowAxis and kColumnAxis.
struct Jet {
  Vector value, slope[3], curvature[6];
};

// Out of line: the unrolled harmonics make hundreds of calls, and take little of a Hessian's time.
DELTACE_KERNEL inline Jet combine(double a, const Jet& x, double b, const Jet& y) {
  Jet sum;
  sum.value = a * x.value + b * y.value;
  for (int k = 0; k < 3; ++k) sum.slope[k] = a * x.slope[k] + b * y.slope[k];
  for (int k = 0; k < 6; ++k) sum.curvature[k] = a * x.curvature[k] + b * y.curvature[k];
  return sum;
}
DELTACE_INLINE Jet operator+(const Jet& x, const Jet& y) { return combine(1, x, 1, y); }
DELTACE_INLINE Jet operator-(const Jet& x, const Jet& y) { return combine(1, x, -1, y); }
DELTACE_INLINE Jet operator*(double a, const Jet& x) { return combine(a, x, 0, x); }

DELTACE_KERNEL inline Jet operator*(const Jet& x, const Jet& y) {
  Jet product;
  product.value = x.value * y.value;
  for (int k = 0; k < 3; ++k) product.slope[k] = x.slope[k] * y.value + x.value * y.slope[k];
  DELTACE_UNROLL
  for (int k = 0; k < 6; ++k) {
    const int a = kRowAxis[k], b = kColumnAxis[k];
    product.curvature[k] = x.curvature[k] * y.value + x.value * y.curvature[k] +
                           x.slope[a] * y.slope[b] + x.slope[b] * y.slope[a];
  }
  return product;
}

/// A function of the length alone, from its value and its derivatives by the length.
DELTACE_INLINE Jet of_length(const Slot& slot, Vector value, Vector slope, Vector curvature) {
  const Vector across = slope * slot.inverse_length;
  Jet jet;
  jet.value = value;
  for (int k = 0; k < 3; ++k) jet.slope[k] = slope * slot.direction[k];
  DELTACE_UNROLL
  for (int k = 0; k < 6; ++k) {
    jet.curvature[k] =
        (curvature - across) * slot.direction[kRowAxis[k]] * slot.direction[kColumnAxis[k]];
    if (k < 3) jet.curvature[k] += across;
  }
  return jet;
}

/// The second derivatives of a slot's radial functions, column by column.
inline void radial_curvatures(const Group& group, const Slot& slot, Vector* curvatures) {
  for (int v = 0; v < group.column_vectors; ++v) {
    Vector square[kLanes] = {};
    for (int power = group.degree; power >= 2; --power) {
      const int row = v * (group.degree + 1) + group.degree - power;
      DELTACE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        const Vector coefficient = reinterpret_cast<const Vector*>(slot.table[lane])[row];
        square[lane] = square[lane] * slot.from_middle[lane] + power * (power - 1.0) * coefficient;
      }
    }
    transpose(square);
    for (int k = 0; k < kLanes; ++k) curvatures[v * kLanes + k] = square[k];
  }
}

DELTACE_KERNEL inline void harmonic_jets(int top_l, const Slot& slot, Jet* harmonics) {
  const Vector inverse = slot.inverse_length, square = inverse * inverse;
  const Jet scale = of_length(slot, inverse, -square, 2 * square * inverse);
  Jet direction[3];
  for (int a = 0; a < 3; ++a) {
    Jet coordinate{slot.length * slot.direction[a], {}, {}};
    coordinate.slope[a] = splat(1);
    direction[a] = coordinate * scale;
  }
  harmonics[0] = {splat(1), {}, {}};
  harmonics_of(top_l, direction[0], direction[1], direction[2], harmonics);
}

/// Adds the densities' derivatives by a slot's bond to `jacobian`, as [place][3], and adds their
/// second derivatives, summed against dE/dA, to the six of `own_block`. `places` are by channel.
DELTACE_KERNEL inline void bond_jets(const Group& group, const int32_t* places, const Slot& slot,
                                     const Vector* radials, const Vector* gradients,
                                     Workspace& workspace, Vector* jacobian, Vector* own_block) {
  Jet* const harmonics = workspace.harmonics.reserve<Jet>(kMaxHarmonics);
  Vector* const curvatures = workspace.features.reserve<Vector>(slope_offset(group));
  harmonic_jets(group.top_l, slot, harmonics);
  radial_curvatures(group, slot, curvatures);
  for (int l = 0; l <= group.top_l; ++l) {
    for (int c = group.first_of_l[l]; c < group.first_of_l[l + 1]; ++c) {
      const auto [column, offset] = group.channels[c];
      const Jet radial = of_length(slot, radials[column], radials[slope_offset(group) + column],
                                   curvatures[column]);
      Jet angular{};
      for (int m = 0; m <= 2 * l; ++m) {
        const Jet& harmonic = harmonics[l * l + m];
        const Vector weight = gradients[offset + m];
        angular.value += weight * harmonic.value;
        DELTACE_UNROLL
        for (int k = 0; k < 6; ++k) angular.curvature[k] += weight * harmonic.curvature[k];
        DELTACE_UNROLL
        for (int a = 0; a < 3; ++a) {
          angular.slope[a] += weight * harmonic.slope[a];
          jacobian[3 * (places[c] + m) + a] +=
              radial.slope[a] * harmonic.value + radial.value * harmonic.slope[a];
        }
      }
      const Jet term = radial * angular;
      for (int k = 0; k < 6; ++k) own_block[k] += term.curvature[k];
    }
  }
}

}  // namespace deltace::DELTACE_ISA
