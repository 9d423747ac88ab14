# Every target installs what it is missing, and none needs another to be run first.

MAKEFLAGS += --no-print-directory
JOBS ?= $(shell nproc)

PYTHON := .venv/bin/python
KILN := .venv/bin/kiln
NINJA := ninja -C build

BUILD_PACKAGES := ca-certificates ccache clang-19 cmake libcli11-dev libfmt-dev libgmock-dev libgtest-dev \
  liblld-19-dev libprotozero-dev libsqlite3-dev libxxhash-dev libzip-dev libzstd-dev lld-19 llvm-19-dev ninja-build \
  nlohmann-json3-dev opencl-c-headers python3-dev python3-venv zlib1g-dev
TEST_PACKAGES := ocl-icd-libopencl1 oclgrind pkgconf pocl-opencl-icd
SANITIZER_PACKAGES := libclang-rt-19-dev llvm-19
EMULATION_PACKAGES := g++-aarch64-linux-gnu qemu-user
BROWSER_PACKAGES := chromium fonts-liberation
# The OpenCV that RapidOCR installs links these.
APPLICATION_PACKAGES := libgl1 libglib2.0-0
LINT_PACKAGES := clang-format-19 clang-tidy-19

CXX_FILES = $(shell find include src python tests examples bench -name '*.cpp' -o -name '*.h' 2>/dev/null)

.PHONY: build wheel wheels release-files micromamba demo test test-torch test-full test-programs bench gpu-bundle docs lint format tidy packages lint-packages test-packages

build: build/build.ninja
	@$(NINJA) kiln kiln_python kiln_c_runtime kiln_compiler kiln-measure
	@ln -sf ../../build/kiln $(KILN)
	@$(PYTHON) cmake/link_checkout.py

# auditwheel adds the few shared libraries that not every Linux has, and tags the wheel with the glibc it needs.
wheel: build/build.ninja .venv/wheel-requirements.txt
	@$(NINJA) kiln_wheel
	@rm -rf build/wheel/*.whl dist/kiln_compiler-*.whl
	$(PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation -w build/wheel . \
	  -C cmake.source-dir=cmake/wheel_from_build -C wheel.py-api=
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair -w dist build/wheel/*.whl

# Wheels and runtime archives for any Linux with glibc 2.28 or later, from conda-forge's compilers and Pythons.
# The wheels take turns in one build folder, so that only the bindings are compiled for each.
WHEEL_PYTHONS := 3.10 3.11 3.12
PROCESSORS := x86_64 aarch64
MANYLINUX := $(CURDIR)/cmake/manylinux.cmake
TEST_PYTHONS := $(WHEEL_PYTHONS) 3.15
wheels: release-files $(TEST_PYTHONS:%=build-wheels/python-%) build test-packages emulation-packages
	KILN_WHEEL_PYTHONS="$(TEST_PYTHONS:%=$(CURDIR)/build-wheels/python-%/bin/python)" \
	  $(PYTHON) -m pytest -q tests/shipping/test_wheel.py tests/shipping/test_release.py

release-files: $(WHEEL_PYTHONS:%=build-wheels/python-%) $(PROCESSORS:%=runtime-archive-%) .venv/wheel-requirements.txt
	@rm -rf build-wheels/*.whl dist/kiln_compiler-*.whl
	for version in $(WHEEL_PYTHONS); do \
	  build-wheels/python-$$version/bin/python -m pip wheel --quiet --disable-pip-version-check --no-deps \
	    -w build-wheels . -C build-dir=build-wheels/compiler -C "cmake.toolchain-file=$(MANYLINUX)" || exit; \
	done
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --ldpaths "$(CURDIR)/build-wheels/toolchain/lib" \
	  --plat manylinux_2_28_x86_64 --only-plat -w dist build-wheels/*.whl

runtime-archive-%: build-wheels/toolchain
	cmake -S . -B build-wheels/runtime-$* -G Ninja --toolchain "$(MANYLINUX)" -DKILN_PROCESSOR=$* \
	  -DKILN_RUNTIME_ONLY=ON -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DCMAKE_INSTALL_LIBDIR=lib --log-level=WARNING
	cd build-wheels/runtime-$* && ninja kiln_c_runtime && cpack
	@mkdir -p dist && mv build-wheels/runtime-$*/kiln-runtime-*.tar.gz dist

# The header-only libraries suit any system, so they are the ones that the tests were built with.
build-wheels/toolchain: cmake/manylinux-toolchain.yml | micromamba packages
	@rm -rf $@
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --file $< >/dev/null
	@ln -s $(addprefix /usr/include/,CL CLI nlohmann protozero xxhash.h) $@/include

build-wheels/python-%: | micromamba
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --override-channels -c conda-forge python=$* pip >/dev/null

micromamba:
	@command -v micromamba >/dev/null || { echo "error: this target needs micromamba on PATH" >&2; exit 1; }

demo: build
ifdef MODEL
	$(KILN) compile "$(MODEL)" -o build/demo.kiln
	$(KILN) bench build/demo.kiln
else
	@$(PYTHON) examples/digits/demo.py
endif

test: GTEST_FLAGS = --gtest_filter='-*Slow*'
test: PYTEST_FLAGS = -m 'not slow'
test-full: wheel .venv/examples-requirements.txt
test test-full bench fuzz: export KILN_CACHE = off
test test-full bench fuzz: export ORT_DISABLE_TELEMETRY = 1
test test-full fuzz: export KILN_VERIFY_GRAPHS = on
test test-full: test-programs
	build/kiln_runtime_tests --gtest_brief=1 $(GTEST_FLAGS)
	build/kiln_tests --gtest_brief=1 $(GTEST_FLAGS)
	$(PYTHON) -m pytest -q --numprocesses=$(JOBS) --dist=worksteal $(PYTEST_FLAGS)

# The tests that need PyTorch. test-full has its slow ones too.
test-torch: TORCH_FLAGS ?= -m 'not slow'
test-full: TORCH_FLAGS =
test-full: test-torch
test-torch: build test-packages .venv/torch-requirements.txt
	$(PYTHON) -m pytest -q --numprocesses=$(JOBS) --dist=worksteal $(TORCH_FLAGS) tests/pytorch

test-programs: build test-packages
	@$(NINJA) kiln_runtime_tests kiln_tests kiln_authoring_example kiln_opencl_shim kiln_opencl_samples

# Each sanitizer has a build of its own. The tests take longer to optimise than to run; the fuzzers do not.
.PHONY: sanitize fuzz sanitizer-packages
build-asan/build.ninja: SANITIZER_FLAGS = -O0 -fsanitize=address,undefined -D_GLIBCXX_ASSERTIONS
build-fuzz/build.ninja: SANITIZER_FLAGS = -O1 -fsanitize=address,undefined,fuzzer-no-link -D_GLIBCXX_ASSERTIONS
build-tsan/build.ninja: SANITIZER_FLAGS = -O0 -fsanitize=thread
# A test has an operator new of its own, which clashes with that of the static library.
build-tsan/build.ninja: SANITIZER_LIBRARY = -shared-libsan \
  -Wl,-rpath,$(dir $(shell clang-19 -print-file-name=libclang_rt.tsan-$$(uname -m).so))
build-asan/build.ninja build-fuzz/build.ninja build-tsan/build.ninja: | sanitizer-packages
	cmake -S . -B $(@D) -G Ninja -DCMAKE_BUILD_TYPE=Release -DKILN_PYTHON=OFF \
	  '-DCMAKE_CXX_FLAGS_RELEASE=-g1 -fno-sanitize-recover=all $(SANITIZER_FLAGS)' \
	  -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
	  '-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-19 $(SANITIZER_LIBRARY)'

test-full: sanitize
sanitize: export KILN_FUZZ_CASES = 10
# LLVM's library is not instrumented, so it does not take back the marks that its headers put on memory.
sanitize: export ASAN_OPTIONS = allow_user_poisoning=0:allocator_may_return_null=1
# A test starts threads after a fork.
sanitize: export TSAN_OPTIONS = die_after_fork=0:allocator_may_return_null=1
sanitize: build-asan/build.ninja build-tsan/build.ninja
	@ninja -C build-asan kiln_runtime_tests kiln_tests
	@ninja -C build-tsan kiln_runtime_tests
	build-asan/kiln_runtime_tests --gtest_brief=1
	build-asan/kiln_tests --gtest_brief=1 --gtest_filter='-*Slow*'
	build-tsan/kiln_runtime_tests --gtest_brief=1

FUZZ_SECONDS ?= 600
fuzz: build build-fuzz/build.ninja
	@ninja -C build-fuzz kiln_fuzz
	$(PYTHON) tests/fuzz/run.py build-fuzz/kiln_fuzz $(FUZZERS) --seconds $(FUZZ_SECONDS) --jobs $(JOBS)

# Each part saves its measurements, and the report has the latest of every part: make bench PARTS=avx2
PARTS ?= published decoding open_sizes operators latency low_precision torch_compile startup depth avx2
bench: build .venv/bench-requirements.txt
	@for part in $(PARTS); do $(PYTHON) bench/$$part.py || exit; done
	@$(PYTHON) bench/report.py

# For a GPU machine with no LLVM and no network. It has glibc and libstdc++; the other libraries travel.
# BUNDLE_PYTHON is a Python of the same minor version as that machine's, with its headers.
BUNDLE_PYTHON ?= python3.12
gpu-bundle: build/build.ninja
	@$(PYTHON) cmake/pack_gpu_bundle.py "$(BUNDLE_PYTHON)"

docs: build
	$(PYTHON) tests/operator_table.py

lint: build/build.ninja lint-packages
	@echo clang-format-19 --dry-run
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	@$(NINJA) -t targets all | grep -o '^[^/].*\.pch' | xargs $(NINJA)
	@$(MAKE) --keep-going --jobs=$(JOBS) --output-sync tidy

format: .venv/requirements.txt lint-packages
	@clang-format-19 -i $(CXX_FILES)
	$(PYTHON) -m ruff check --select I --fix
	$(PYTHON) -m ruff format

# clang-tidy sees a file again only when it, a header that it includes, or the list of checks changes.

TIDY_STAMPS := $(patsubst %,build/tidy/%.ok,$(shell find src python tests examples -name '*.cpp'))

tidy: $(TIDY_STAMPS)

EMULATOR := tests/gpu/tools/cuda_emulator
build/tidy/$(EMULATOR)/%: TIDY_FLAGS = -- $(shell make -s --no-print-directory -C $(EMULATOR) flags)
build/tidy/%.ok: % .clang-tidy
	@echo clang-tidy-19 $<
	@mkdir -p $(@D)
	@clang-tidy-19 --quiet -p build $< --extra-arg=-fno-caret-diagnostics \
	  '--extra-arg=-Wp,-dependency-file,$(CURDIR)/$@.d,-MT,$@,-MP' $(TIDY_FLAGS)
	@touch $@

-include $(wildcard $(TIDY_STAMPS:=.d))

# Setting up.

define install_packages
	@missing=$$(for package in $(1); do \
	  dpkg-query -W -f='$${db:Status-Status}\n' $$package 2>/dev/null | grep -qx installed || echo $$package; \
	done); \
	if [ -n "$$missing" ]; then \
	  echo "Installing Debian packages:" $$missing; \
	  sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	  $$sudo apt-get update -qq && \
	  $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; \
	fi
endef

packages:
	$(call install_packages,$(BUILD_PACKAGES))

test-packages: | packages
	$(call install_packages,$(TEST_PACKAGES))

sanitizer-packages: | packages
	$(call install_packages,$(SANITIZER_PACKAGES))

.PHONY: emulation-packages
test-full: emulation-packages
emulation-packages: | packages
	$(call install_packages,$(EMULATION_PACKAGES))

.PHONY: browser-packages
test-full: browser-packages
browser-packages: | packages
	$(call install_packages,$(BROWSER_PACKAGES))

.PHONY: application-packages
test-full: application-packages build/silero-vad-6.2.3
application-packages: | packages
	$(call install_packages,$(APPLICATION_PACKAGES))

# An older release, whose model differs in kind from the newest, which is in .venv.
build/silero-vad-6.2.3: | .venv/requirements.txt
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --target $@ silero-vad==6.2.3

lint-packages: | packages
	$(call install_packages,$(LINT_PACKAGES))

.venv/requirements.txt: requirements.txt | packages
.venv/bench-requirements.txt: bench/requirements.txt | .venv/requirements.txt
.venv/examples-requirements.txt: examples/requirements.txt | .venv/requirements.txt
.venv/torch-requirements.txt: tests/pytorch/requirements.txt | .venv/requirements.txt
.venv/wheel-requirements.txt: python/wheel-requirements.txt | .venv/requirements.txt
$(patsubst %,.venv/%requirements.txt,bench- examples- torch- wheel-) .venv/requirements.txt:
	@echo "Installing Python packages into .venv:" $$(grep -v '^#' $<)
	@[ -x .venv/bin/pip ] || python3 -m venv .venv
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check -r $<
	@cp $< $@

build/build.ninja: | packages .venv/requirements.txt
	cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
	  -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
	  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-19 -DCMAKE_MODULE_LINKER_FLAGS=-fuse-ld=lld-19 \
	  "-DPython_EXECUTABLE=$(CURDIR)/$(PYTHON)"
