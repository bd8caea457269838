// Stage 7: the site outputs, as block-sparse quadratic forms in the nodes, and their gradients.
#pragma once

#include "../plan.hpp"
#include "simd.hpp"

namespace deltace::DELTACE_ISA {

/// Size components of each row of one panel. `values` and `gradients` point at the first of them.
template <int Rows, int Size>
DELTACE_INLINE void panel_tile(const Panel& panel, const int32_t* columns, const double* weights,
                               const Vector* values, Vector* gradients, Vector* outputs) {
  // Small tiles take columns in turns, to have enough independent sums in flight.
  constexpr int kTurns = Rows * Size <= 4 ? 2 : 1;
  Vector tile[kTurns][Rows][Size];
  DELTACE_UNROLL
  for (int k = 0; k < kTurns * Rows * Size; ++k) {
    tile[k / Size / Rows][k / Size % Rows][k % Size] = Vector{};
  }
  const auto add_column = [&](int turn) {
    const Vector* const block = values + *columns++;
    DELTACE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      DELTACE_UNROLL
      for (int m = 0; m < Size; ++m) tile[turn][r][m] += weights[r] * block[m];
    }
    weights += Rows;
  };
  int left = panel.column_count;
  for (; left >= kTurns; left -= kTurns) {
    DELTACE_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) add_column(turn);
  }
  if (kTurns > 1 && left) add_column(0);

  DELTACE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Panel::Row row = panel.rows[r];
    Vector twice_output = -Vector{};
    DELTACE_UNROLL
    for (int m = 0; m < Size; ++m) {
      const Vector gradient = kTurns > 1 ? tile[0][r][m] + tile[kTurns - 1][r][m] : tile[0][r][m];
      (gradients + row.gradient)[m] = gradient;
      twice_output += gradient * (values + row.value)[m];
    }
    outputs[row.output] += twice_output;
  }
}

template <int Size>
DELTACE_KERNEL void panel_piece(const PanelRun& run, const Vector* values, Vector* gradients,
                                Vector* outputs) {
  const int32_t* columns = run.columns.data();
  const double* weights = run.weights.data();
  for (const Panel& panel : run.panels) {
    as_constant<kPanelRows>(panel.row_count, [&](auto rows) {
      panel_tile<rows, Size>(panel, columns, weights, values, gradients, outputs);
    });
    columns += panel.column_count;
    weights += panel.column_count * panel.row_count;
  }
}

inline void form_outputs(const QuadraticForm& form, int count, const Vector* values,
                         Vector* gradients, Vector* outputs) {
  constexpr int kLargestPiece = kRegisters == 32 ? 6 : 3;
  clear(outputs, count);
  for (const Range range : form.unwritten) clear(gradients + range.offset, range.size);
  for (const PanelRun& run : form.runs) {
    for (int start = 0, piece; start < 2 * run.l + 1; start += piece) {
      piece = first_piece(2 * run.l + 1 - start, kLargestPiece);
      as_constant<kLargestPiece>(piece, [&](auto size) {
        panel_piece<size>(run, values + start, gradients + start, outputs);
      });
    }
  }
  for (int p = 0; p < count; ++p) outputs[p] *= 0.5;
}

inline void site_outputs(const SitePlan& plan, const Vector* values, Vector* gradients,
                         Vector* outputs) {
  form_outputs(plan.quadratic, plan.embedding.outputs(), values, gradients, outputs);
}

/// Turns the gradients of the outputs into that of their sum, with a weight per atom and output.
DELTACE_KERNEL inline void weigh_gradients(const SitePlan& plan, const Vector* weights,
                                           Vector* gradients) {
  const Vector first = weights[0];
  if (any(first != 1)) {
    for (int k = 0, end = plan.node_end; k < end; ++k) gradients[k] *= first;
  }
  for (const SideGradient side : plan.quadratic.sides) {
    const Vector weight = weights[side.output];
    for (int m = 0; m < side.size; ++m) {
      gradients[side.target + m] += weight * gradients[side.source + m];
    }
  }
}

}  // namespace deltace::DELTACE_ISA
