// From the outputs of one site to its energy.
#pragma once

#include "deltace/model.hpp"

namespace deltace {

struct Derivatives {
  double value, slope, curvature;
};

/// Rises from 0 at `start` to 1 at `start + width`, with two continuous derivatives.
Derivatives smooth_step(double x, double start, double width);

struct Embedded {
  double energy;
  double by_bond_switch;  ///< The derivative of the energy by `bond_switch`.
};

/// Replaces each output by the derivative of the energy by it. Outputs lie `stride` numbers apart.
/// `bond_switch` is read only for Switch::kNearestBond.
Embedded embed(const Embedding& embedding, double* outputs, int stride, double bond_switch);

/// Adds the energy's second derivatives to a square matrix, with a row for each output and a last
/// one for the length that `bond_switch` is a function of. All numbers lie `stride` apart.
void embedding_curvatures(const Embedding& embedding, const double* outputs, int stride,
                          Derivatives bond_switch, double* matrix);

}  // namespace deltace
