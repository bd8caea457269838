# Everything is installed under .venv and build. See docs/development.md.
PYTHON ?= python3
WERROR ?= OFF
FUZZ_SECONDS ?= 60

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
SOURCES := pyproject.toml CMakeLists.txt \
	$(shell find calculator core lammps_plugin potentials -type f -not -name '*.pyc')
CPP := $(filter %.cpp %.hpp %.h,$(SOURCES))
INSTALLED := .venv/installed
PEER := $(CURDIR)/build/peer
OLDER := $(CURDIR)/build/older-lammps

export DELTACE_PEER_LMP ?= $(PEER)/bin/lmp
export DELTACE_OLDER_LAMMPS ?= $(OLDER)

.PHONY: demo test lint fuzz peer benchmark clean

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py build/demo

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/python -m pip install --quiet "$$(ls build/wheel/*.whl)[lint]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)

fuzz: $(INSTALLED)
	cmake -S . -B build/fuzz -DCMAKE_CXX_COMPILER=clang++ -DDELTACE_FUZZ=ON -DDELTACE_WERROR=$(WERROR)
	cmake --build build/fuzz --parallel 2
	$(BIN)/python tests/fuzz_seeds.py build/fuzz/corpus
	cd build/fuzz && core/fuzz_model_file -max_total_time=$(FUZZ_SECONDS) -verbosity=0 \
		-print_final_stats=1 corpus

# LAMMPS with ML-PACE and MLIP-3, and two older releases that the plugin must refuse.
peer: $(INSTALLED) $(PEER)/bin/lmp $(OLDER)/2025.7.22.2.0 $(OLDER)/2024.8.29.3.0

$(PEER)/bin/lmp:
	micromamba create --yes --quiet -p $(PEER) -c conda-forge "lammps=2025.07.22=cpu*openmpi*"

$(OLDER)/%: | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --target $@ lammps==$*

benchmark: peer
	$(BIN)/python benchmarks/peers.py

clean:
	rm -rf .venv build

# The tests and the demo run what a user gets: a wheel, installed.
$(INSTALLED): $(SOURCES)
	test -x $(BIN)/python || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install -q "pip>=23.1"; }
	rm -rf build/wheel
	$(BIN)/python -m pip wheel --no-deps -w build/wheel -Ccmake.define.DELTACE_WERROR=$(WERROR) .
	$(BIN)/python -m pip install --quiet --no-deps --force-reinstall build/wheel/*.whl
	$(BIN)/python -m pip install --quiet "$$(ls build/wheel/*.whl)[lammps,test]"
	touch $@
