#include "embedding.hpp"

#include <cmath>

namespace deltace {
namespace {

double raise(double base, double exponent) {
  return exponent == 0.5 ? std::sqrt(base) : std::pow(base, exponent);
}

/// x^m for x >= 0, blended into the straight line through the origin and (1e-6, 1e-6^m).
Derivatives power(double x, double m) {
  constexpr double kScale = 1e-6;
  const double u = x / kScale, cube = u * u * u;
  if (x <= 1e-10) {
    const double line = std::pow(kScale, m - 1);
    return {line * x, line, 0};
  }
  const double full = raise(x, m), inverse = 1 / x;
  const double slope = m * full * inverse, curvature = (m - 1) * slope * inverse;
  if (cube > 30) return {full, slope, curvature};
  const double line = std::pow(kScale, m - 1), gap = line * x - full;
  const double blend = std::exp(-cube), rate = 3 * cube * inverse;
  return {
      full + blend * gap, slope + blend * (line - slope - rate * gap),
      curvature + blend * (rate * ((rate - 2 * inverse) * gap - 2 * (line - slope)) - curvature)};
}

/// (x + a e^-x)^m - a^m e^-x for x >= 0, with a = m^(1 / (1 - m)), so that the slope at 0 is 1.
Derivatives shifted_power(double x, double m) {
  const double a = m == 0.5 ? 0.25 : std::pow(m, 1 / (1 - m));
  const double decay = std::exp(-x), base = x + a * decay;
  const double full = raise(base, m), shift = a / m * decay;
  const double inverse = 1 / base, outer = m * full * inverse, inner = 1 - a * decay;
  return {full - shift, shift + outer * inner,
          outer * (a * decay + (m - 1) * inner * inner * inverse) - shift};
}

Derivatives floored(double x, double floor) {
  constexpr double kDepth = 0.3;
  if (x >= floor) return {x, 1, 0};
  const double t = std::tanh((x - floor) / kDepth), slope = 1 - t * t;
  return {floor + kDepth * t, slope, -2 * t * slope / kDepth};
}

Derivatives apply(const EmbeddingFunction& function, double output) {
  if (function.shape == Shape::kLinear) return {output, 1, 0};
  if (function.shape == Shape::kFloored) return floored(output, -function.exponent);
  const auto odd_part = function.shape == Shape::kPower ? power : shifted_power;
  const auto [value, slope, curvature] = odd_part(std::abs(output), function.exponent);
  return {output < 0 ? -value : value, slope, output < 0 ? -curvature : curvature};
}

}  // namespace

Derivatives smooth_step(double x, double start, double width) {
  if (x >= start + width) return {1, 0, 0};
  if (x <= start) return {0, 0, 0};
  const double t = (x - start) / width;
  return {t * t * t * (10 + t * (6 * t - 15)), 30 * t * t * (1 - t) * (1 - t) / width,
          60 * t * (1 - t) * (1 - 2 * t) / (width * width)};
}

Embedded embed(const Embedding& embedding, double* outputs, int stride, double bond_switch) {
  const int count = int(embedding.functions.size());
  double sum = 0;
  for (int p = 0; p < count; ++p) {
    const EmbeddingFunction& function = embedding.functions[p];
    const auto [value, slope, curvature] = apply(function, outputs[p * stride]);
    sum += function.weight * value;
    outputs[p * stride] = function.weight * slope;
  }
  if (embedding.switch_kind == Switch::kNone) return {sum, 0};

  double& core = outputs[(embedding.outputs() - 1) * stride];
  double on = bond_switch;
  Embedded result{};
  if (embedding.switch_kind != Switch::kNearestBond) {
    double& trigger = outputs[count * stride];  // With kCore, this is `core` itself.
    const auto off = smooth_step(trigger, embedding.switch_start, embedding.switch_width);
    on = 1 - off.value;
    result.energy = on * sum + core;
    trigger = 0;
    core = 1;
    trigger -= off.slope * sum;
  } else {
    result = {on * sum + (1 - on) * core, sum - core};
    core = 1 - on;
  }
  for (int p = 0; p < count; ++p) outputs[p * stride] *= on;
  return result;
}

void embedding_curvatures(const Embedding& embedding, const double* outputs, int stride,
                          Derivatives bond_switch, double* matrix) {
  const int count = int(embedding.functions.size()), size = embedding.outputs() + 1;
  const auto at = [&](int p, int q) -> double& { return matrix[(p * size + q) * stride]; };
  const bool follows_bond = embedding.switch_kind == Switch::kNearestBond;
  const int trigger = follows_bond ? size - 1 : count;
  Derivatives on = follows_bond ? bond_switch : Derivatives{1, 0, 0};
  if (!follows_bond && embedding.switch_kind != Switch::kNone) {
    const auto off =
        smooth_step(outputs[trigger * stride], embedding.switch_start, embedding.switch_width);
    on = {1 - off.value, -off.slope, -off.curvature};
  }
  const auto add_switched = [&](int p, double weight, Derivatives term) {
    at(p, p) += weight * on.value * term.curvature;
    at(p, trigger) += weight * on.slope * term.slope;
    at(trigger, p) += weight * on.slope * term.slope;
    at(trigger, trigger) += weight * on.curvature * term.value;
  };
  for (int p = 0; p < count; ++p) {
    const EmbeddingFunction& function = embedding.functions[p];
    add_switched(p, function.weight, apply(function, outputs[p * stride]));
  }
  if (follows_bond) add_switched(count, -1, {outputs[count * stride], 1, 0});
}

}  // namespace deltace
