// Stage 2: radial functions and their slopes, from piecewise polynomials.
#pragma once

#include "bonds.hpp"

namespace deltace::DELTACE_ISA {

/// A slot's radials are its values, column by column, and then its slopes.
DELTACE_INLINE int slope_offset(const Group& group) { return group.column_vectors * kLanes; }

/// Odd, so that one column of successive slots does not crowd into a few cache sets.
DELTACE_INLINE int radial_stride(const Group& group) { return 2 * slope_offset(group) + 1; }

DELTACE_INLINE void locate(const RadialTable& table, Slot& slot, int lane) {
  const double length = slot.length[lane];
  const double cell = length * table.cells_per_length;
  size_t k = table.first_in_cell[int(cell < table.cells ? cell : table.cells)];
  k += length >= table.intervals[k].end;
  while (__builtin_expect(length >= table.intervals[k].end, false)) ++k;
  slot.from_middle[lane] = length - table.intervals[k].middle;
  slot.table[lane] = table.coefficients.data<double>() + k * table.interval_stride;
}

DELTACE_KERNEL inline void locate_intervals(const SitePlan& plan, const Group& group,
                                            SlotRange slots) {
  for (Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    DELTACE_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      locate(table_of(plan, group, *slot, lane), *slot, lane);
    }
  }
}

/// Each bond has its own interval, so vectors run along its columns and are then transposed.
DELTACE_KERNEL inline void radial_functions(const Group& group, SlotRange slots, Vector* radials) {
  const int degree = group.degree, column_vectors = group.column_vectors;
  const int slopes_at = slope_offset(group), stride = radial_stride(group);
  for (const Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    const Vector* table[kLanes];
    Vector t[kLanes];
    DELTACE_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      table[lane] = reinterpret_cast<const Vector*>(slot->table[lane]);
      t[lane] = splat(slot->from_middle[lane]);
    }
    size_t next = 0;
    for (int v = 0; v < column_vectors; ++v) {
      Vector value[kLanes], slope[kLanes];
      DELTACE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        slope[lane] = table[lane][next];
        value[lane] = slope[lane] * t[lane] + table[lane][next + 1];
      }
      const size_t end = next + degree + 1;
      for (next += 2; next < end; ++next) {
        DELTACE_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) {
          slope[lane] = slope[lane] * t[lane] + value[lane];
          value[lane] = value[lane] * t[lane] + table[lane][next];
        }
      }
      transpose(value);
      transpose(slope);
      DELTACE_UNROLL
      for (int k = 0; k < kLanes; ++k) {
        radials[v * kLanes + k] = value[k];
        radials[slopes_at + v * kLanes + k] = slope[k];
      }
    }
    radials += stride;
  }
}

}  // namespace deltace::DELTACE_ISA
