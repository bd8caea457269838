// Stage 3: radial functions and their slopes, from piecewise polynomials.
#pragma once

#include "bonds.hpp"

namespace deltace::DELTACE_ISA {

/// A slot's radials are its values, column by column, and then its slopes.
DELTACE_INLINE int slope_offset(const Group& group) { return group.column_vectors * kLanes; }

/// Odd, so that one column of successive slots does not crowd into a few cache sets.
DELTACE_INLINE int radial_stride(const Group& group) { return 2 * slope_offset(group) + 1; }

DELTACE_INLINE void locate(const Interval* const* first_in_cell, Slot& slot, int lane) {
  const double length = slot.length[lane];
  const Interval* interval = first_in_cell[slot.cell[lane]];
  interval += length >= interval->end;
  while (__builtin_expect(length >= interval->end, false)) ++interval;
  slot.from_middle[lane] = length - interval->middle;
  slot.table[lane] = interval->coefficients;
}

DELTACE_KERNEL inline void locate_intervals(const SitePlan& plan, const Group& group,
                                            SlotRange slots) {
  const RadialTable* const tables = plan.tables.data();
  const Interval* const* const first = tables[group.first_site].first_in_cell.data();
  const Vector cells_per_length = splat(plan.cells_per_length), last = splat(kCells);
  const bool is_mixed = group.is_mixed;
  for (Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    const Vector place = slot->length * cells_per_length;
    *reinterpret_cast<Indices*>(slot->cell) =
        __builtin_convertvector(place < last ? place : last, Indices);
  }
  for (Slot* slot = slots.first; slot < slots.first + slots.count; ++slot) {
    DELTACE_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      locate(is_mixed ? tables[slot->site[lane]].first_in_cell.data() : first, *slot, lane);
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
