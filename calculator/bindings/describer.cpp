// Describer for the joined arrays of many ase.Atoms.
#include "deltace/describer.hpp"

#include <optional>

#include "joined_structures.hpp"

namespace deltace::python {
namespace {

using namespace pybind11::literals;

using Indices = std::optional<Array<int64_t>>;

/// NumPy takes large arrays of zeros from the system as they are, without writing to them.
template <class T>
Array<T> zeros(py::ssize_t rows, py::ssize_t columns) {
  const py::object make = py::module_::import("numpy").attr("zeros");
  return make(py::make_tuple(rows, columns), py::dtype::of<T>());
}

class AseDescriber {
 public:
  AseDescriber(const std::vector<std::string>& elements, Sites sites, int components,
               std::vector<std::string> symbols, int threads, std::string instruction_set)
      : describer_(elements, std::move(sites), components, {threads, std::move(instruction_set)}),
        runner_(Elements(elements, std::move(symbols), "basis")),
        element_count_(elements.size()) {}

  Array<int64_t> pair_starts(const Array<int>& counts, const Array<int64_t>& numbers,
                             const Array<double>& positions, const Array<double>& cells,
                             const Array<bool>& periodic, const py::sequence& labels) {
    Array<int64_t> result(numbers.size() + 1);
    int64_t* const starts = result.mutable_data();
    starts[0] = 0;
    runner_.run({counts, numbers, positions, cells, periodic, labels},
                [&](const auto& structures) { describer_.count_pairs(structures, starts + 1); });
    std::partial_sum(starts, starts + result.size(), starts);
    return result;
  }

  py::tuple compute(const Array<int>& counts, const Array<int64_t>& numbers,
                    const Array<double>& positions, const Array<double>& cells,
                    const Array<bool>& periodic, const py::sequence& labels, const Indices& starts,
                    bool strain) {
    const py::ssize_t total = numbers.size(), width = describer_.row_size();
    if (starts && (starts->size() != total + 1 || starts->data()[0] != 0 ||
                   !std::is_sorted(starts->data(), starts->data() + total + 1))) {
      throw Error("these are not the starts of the atoms' pairs");
    }
    const py::ssize_t pair_count = starts ? starts->data()[total] : 0;
    Array<double> values = zeros<double>(total, width);
    Array<double> by_positions = zeros<double>(3 * pair_count, width);
    Array<double> by_strain = zeros<double>(strain ? 6 * total : 0, width);
    Array<int64_t> pairs({pair_count, py::ssize_t(2)});
    const Descriptors out{values.mutable_data(),
                          nullptr,
                          strain ? by_strain.mutable_data() : nullptr,
                          starts ? by_positions.mutable_data() : nullptr,
                          starts ? starts->data() : nullptr,
                          pairs.mutable_data()};
    runner_.run({counts, numbers, positions, cells, periodic, labels},
                [&](const auto& structures) { describer_.compute(structures, out); });
    return py::make_tuple(values, pairs, by_positions, by_strain);
  }

  Array<double> sums(const Array<int>& counts, const Array<int64_t>& numbers,
                     const Array<double>& positions, const Array<double>& cells,
                     const Array<bool>& periodic, const py::sequence& labels, bool by_element) {
    const py::ssize_t width = describer_.row_size(), rows_each = by_element ? element_count_ : 1;
    Array<double> values({counts.size() * rows_each, width});
    double* const sums = values.mutable_data();
    runner_.run({counts, numbers, positions, cells, periodic, labels}, [&](const auto& structures) {
      std::fill_n(sums, structures.size() * rows_each * width, 0);
      std::vector<int64_t> rows;
      for (size_t s = 0; s < structures.size(); ++s) {
        for (int atom = 0; atom < structures[s].count; ++atom) {
          rows.push_back(s * rows_each + (by_element ? structures[s].sites[atom] : 0));
        }
      }
      describer_.compute(structures, {sums, rows.data()});
    });
    return values;
  }

 private:
  Describer describer_;
  JoinedRunner runner_;
  py::ssize_t element_count_;
};

}  // namespace

void bind_describer(py::module_& module) {
  py::class_<AseDescriber>(module, "Describer")
      .def(py::init<const std::vector<std::string>&, Sites, int, std::vector<std::string>, int,
                    std::string>(),
           "elements"_a, "sites"_a, "components"_a, "symbols"_a, "threads"_a,
           "instruction_set"_a = "", py::call_guard<py::gil_scoped_release>())
      .def("pair_starts", &AseDescriber::pair_starts)
      .def("compute", &AseDescriber::compute)
      .def("sums", &AseDescriber::sums);
}

}  // namespace deltace::python
