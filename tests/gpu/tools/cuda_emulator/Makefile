# Builds the stand-ins. `run` calls this.

ROOT := $(abspath ../../../..)
OUT := $(ROOT)/build/cuda_emulator
COMPILER := clang++-19

# cuda.h and nvrtc.h come from NVIDIA's pip packages, or else from the toolkit.
NVIDIA := $(wildcard $(ROOT)/.venv/lib/python3*/site-packages/nvidia/cu13/include) /usr/local/cuda/include

FLAGS := -std=c++20 -O2 -fPIC -fno-semantic-interposition -Wall -Wextra \
  -Wno-missing-field-initializers $(NVIDIA:%=-isystem %) -DEMU_COMPILER='"$(COMPILER)"' \
  -DEMU_SOURCES='"$(CURDIR)"' -DEMU_BUILD='"$(OUT)"' -DEMU_CACHE='"$(OUT)/kernels"'
LINK := $(COMPILER) -shared -fuse-ld=lld-19 -Wl,-Bsymbolic

all: $(OUT)/libcuda.so.1 $(OUT)/nvrtc.so $(OUT)/hide.so $(OUT)/kernels.stamp

VPATH := counting

$(OUT)/nvrtc.so: $(OUT)/instrument.o
$(OUT)/libcuda.so.1: $(patsubst %,$(OUT)/%.o,block_counter counts hardware launch_counter)
$(OUT)/libcuda.so.1: $(patsubst %,$(OUT)/%.o,block driver fiber memory module streams warp)
	$(LINK) -Wl,-soname,$(@F) $^ -o $@

$(OUT)/%.so: $(OUT)/%.o
	$(LINK) -Wl,--as-needed $^ -o $@

$(OUT)/warp.o: FLAGS += -march=native
$(OUT)/%.o: %.cpp
	$(COMPILER) $(FLAGS) -MMD -MP -c $< -o $@

# Kernels are cached by their own text, so a change to anything else that shapes them empties the cache.

$(OUT)/kernels.stamp: abi.h device.h nvrtc.cpp counting/event.h counting/probes.h
	rm -rf $(OUT)/kernels && touch $@

# For clang-tidy.
flags:
	@:$(info $(FLAGS))

.PHONY: all flags
.SECONDARY:
-include $(wildcard $(OUT)/*.d)
