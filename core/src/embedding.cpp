#include "embedding.hpp"

#include <cmath>

namespace deltace {
namespace {

double raise(double base, double exponent) {
  return exponent == 0.5 ? std::sqrt(base) : std::pow(base, exponent);
}

/// x^m for x >= 0, blended into the straight line through the origin and (1e-6, 1e-6^m).
ValueAndSlope power(double x, double m) {
  constexpr double kScale = 1e-6;
  const double u = x / kScale, cube = u * u * u;
  const double full = raise(x, m);
  if (cube > 30) return {full, m * full / x};
  const double line = std::pow(kScale, m - 1);
  if (x <= 1e-10) return {line * x, line};
  const double blend = std::exp(-cube), gap = line * x - full;
  return {full + blend * gap,
          m * full / x + blend * (line - m * full / x - 3 * u * u / kScale * gap)};
}

/// (x + a e^-x)^m - a^m e^-x for x >= 0, with a = m^(1 / (1 - m)), so that the slope at 0 is 1.
ValueAndSlope shifted_power(double x, double m) {
  const double a = m == 0.5 ? 0.25 : std::pow(m, 1 / (1 - m));
  const double decay = std::exp(-x), base = x + a * decay;
  const double full = raise(base, m), shift = a / m * decay;
  return {full - shift, shift + m * (1 - a * decay) * full / base};
}

ValueAndSlope apply(const EmbeddingFunction& function, double output) {
  if (function.shape == Shape::kLinear) return {output, 1};
  const auto odd_part = function.shape == Shape::kPower ? power : shifted_power;
  const auto [value, slope] = odd_part(std::abs(output), function.exponent);
  return {output < 0 ? -value : value, slope};
}

}  // namespace

ValueAndSlope smooth_step(double x, double start, double width) {
  if (x >= start + width) return {1, 0};
  if (x <= start) return {0, 0};
  const double t = (x - start) / width;
  return {t * t * t * (10 + t * (6 * t - 15)), 30 * t * t * (1 - t) * (1 - t) / width};
}

Embedded embed(const Embedding& embedding, double* outputs, int stride, double bond_switch) {
  const int count = int(embedding.functions.size());
  double sum = 0;
  for (int p = 0; p < count; ++p) {
    const EmbeddingFunction& function = embedding.functions[p];
    const auto [value, slope] = apply(function, outputs[p * stride]);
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

}  // namespace deltace
