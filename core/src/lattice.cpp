#include "lattice.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

#include "text.hpp"

namespace deltace {
namespace {

Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

/// The whole-number combinations of the periodic vectors that make a short, nearly orthogonal cell
/// for the same lattice. Without this, a slanted cell is thin and needs very many images.
Matrix3 reduce(Matrix3 cell, const std::array<bool, 3>& periodic) {
  Matrix3 combination = kIdentity;
  for (bool shortened = true; shortened;) {
    shortened = false;
    for (int a = 0; a < 3; ++a) {
      if (!periodic[a]) continue;
      const int b = (a + 1) % 3, c = (a + 2) % 3;
      for (const auto& [of_b, of_c] : {std::pair{1.0, 0.0}, {0.0, 1.0}, {1.0, 1.0}, {1.0, -1.0}}) {
        if ((of_b != 0 && !periodic[b]) || (of_c != 0 && !periodic[c])) continue;
        const Vector3 step = of_b * cell[b] + of_c * cell[c];
        const double overlap = dot(cell[a], step) / dot(step, step);
        if (std::abs(overlap) < 0.51) continue;
        const double times = std::round(overlap);
        cell[a] = cell[a] - times * step;
        combination[a] = combination[a] - times * (of_b * combination[b] + of_c * combination[c]);
        shortened = true;
      }
    }
  }
  return combination;
}

struct Ball {
  Vector3 centre{};
  double radius = 0;
};

/// A ball that holds point(0) to point(count - 1).
template <class Point>
Ball ball_around(int count, Point point) {
  Ball ball;
  for (int k = 0; k < count; ++k) ball.centre = ball.centre + (1.0 / count) * point(k);
  double squared = 0;
  for (int k = 0; k < count; ++k) {
    const Vector3 offset = point(k) - ball.centre;
    squared = std::max(squared, dot(offset, offset));
  }
  ball.radius = std::sqrt(squared);
  return ball;
}

}  // namespace

Matrix3 inverse(const Matrix3& m) {
  const Matrix3 cofactors{cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])};
  const double determinant = dot(m[0], cofactors[0]);
  Matrix3 result;
  for (int a = 0; a < 3; ++a) {
    for (int b = 0; b < 3; ++b) result[a][b] = cofactors[b][a] / determinant;
  }
  return result;
}

Matrix3 complete_cell(const Structure& structure) {
  Matrix3 cell = structure.cell, orthonormal{};
  const auto rejection = [&](Vector3 v) {
    for (const Vector3& unit : orthonormal) v = v - dot(v, unit) * unit;
    return v;
  };
  for (int a = 0; a < 3; ++a) {
    if (!structure.periodic[a]) continue;
    const double length = std::sqrt(dot(cell[a], cell[a]));
    if (!(length < kMaxCoordinate)) {
      throw StructureError(
          text("cell vector ", a, " is not finite, or longer than ", kMaxCoordinate, " Å"));
    }
    const Vector3 rest = rejection(cell[a]);
    const double height = std::sqrt(dot(rest, rest));
    if (height <= 1e-9 * (1 + length)) {
      throw StructureError(text("cell vector ", a, " is periodic, but is zero or depends on the ",
                                "others. Give a cell, or turn periodicity off."));
    }
    orthonormal[a] = (1 / height) * rest;
  }
  for (int a = 0; a < 3; ++a) {
    if (structure.periodic[a]) continue;
    Vector3 best{};
    for (const Vector3& axis : kIdentity) {
      const Vector3 rest = rejection(axis);
      if (dot(rest, rest) > dot(best, best)) best = rest;
    }
    cell[a] = orthonormal[a] = (1 / std::sqrt(dot(best, best))) * best;
  }
  return cell;
}

void find_images(const Structure& structure, const Matrix3& cell, double reach,
                 std::vector<Image>& images) {
  const Matrix3 combination = reduce(cell, structure.periodic);
  const Matrix3 compact{combination[0] * cell, combination[1] * cell, combination[2] * cell};
  const Matrix3 to_fractions = inverse(compact);
  Vector3 margin{};
  double images_per_atom = 1;
  for (int a = 0; a < 3; ++a) {
    if (!structure.periodic[a]) continue;
    margin[a] = reach * std::hypot(to_fractions[0][a], to_fractions[1][a], to_fractions[2][a]);
    margin[a] += 1e-9;
    images_per_atom *= 1 + 2 * margin[a];
  }
  // The box of images is several times the sphere of neighbours, most so in a slanted cell.
  if (images_per_atom > 8 * kMaxNeighbours || images_per_atom * structure.count > INT_MAX / 16) {
    throw StructureError(text("the cell is too small: each of its ", structure.count, " atoms has ",
                              std::ceil(images_per_atom),
                              " periodic images in range. Are lengths in Å?"));
  }

  const auto home_of = [&](const Vector3& fraction) {
    Vector3 home{};
    for (int a = 0; a < 3; ++a) home[a] = structure.periodic[a] ? -std::floor(fraction[a]) : 0;
    return home;
  };
  // Around a tiny cell, most images within the margins are in corners that no atom reaches.
  Ball ball = ball_around(structure.count, [&](int atom) {
    const Vector3 position = position_of(structure.positions, atom);
    return position + home_of(position * to_fractions) * compact;
  });
  ball.radius += reach + 1e-6;

  images.clear();
  for (int atom = 0; atom < structure.count; ++atom) {
    const Vector3 position = position_of(structure.positions, atom);
    const Vector3 fraction = position * to_fractions, home = home_of(fraction);
    Vector3 low{}, high{};
    for (int a = 0; a < 3; ++a) {
      if (!structure.periodic[a]) continue;
      low[a] = std::ceil(-margin[a] - fraction[a]);
      high[a] = std::floor(1 + margin[a] - fraction[a]);
    }
    for (double x = low[0]; x <= high[0]; ++x) {
      for (double y = low[1]; y <= high[1]; ++y) {
        const Vector3 row = position - ball.centre + x * compact[0] + y * compact[1];
        for (double z = low[2]; z <= high[2]; ++z) {
          const Vector3 offset = row + z * compact[2], shift{x, y, z};
          if (shift != home && dot(offset, offset) > ball.radius * ball.radius) continue;
          images.push_back({atom, shift == home, shift * combination});
        }
      }
    }
  }
}

}  // namespace deltace
