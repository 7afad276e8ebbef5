# A short front for CMake. docs/building.md describes the targets and the variables.
BUILD ?= build
LLAMA_CPP_SOURCE ?=
CTEST = ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel 2

.PHONY: all configure run model sanitized test test-full lint format clean

all: configure
	@cmake --build $(BUILD)

configure:
	@scripts/configure.sh $(BUILD) "$(LLAMA_CPP_SOURCE)"

# The environment carries the prompt unexpanded, so it may hold quotes and dollar signs.
run: override export PROMPT := $(value PROMPT)
run: all
	@scripts/run.sh $(BUILD)

model: configure
	@scripts/default-model.sh $(BUILD)/host/src

sanitized: all
	@cmake --build $(BUILD) --target sanitized

test: sanitized model
	$(CTEST) --label-exclude full

test-full: sanitized model
	$(CTEST)

lint: all
	@scripts/lint.sh $(BUILD)

format:
	@scripts/lint.sh --format

clean:
	rm -rf $(BUILD)
