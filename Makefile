# A short front for CMake. docs/building.md describes the targets and the variables.
BUILD ?= build
LLAMA_CPP_SOURCE ?=
LLAMA_CPP_RELEASE ?=
PREFIX ?= $(HOME)/.local
LLAMA_CPP = "$(LLAMA_CPP_SOURCE)" "$(LLAMA_CPP_RELEASE)"
CTEST = ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel 2

.PHONY: all configure plugin install uninstall package windows run model sanitized test test-full lint format clean

all: configure
	@cmake --build $(BUILD)

configure:
	@scripts/configure.sh $(BUILD) programs $(LLAMA_CPP)

plugin:
	@scripts/configure.sh $(BUILD) source $(LLAMA_CPP)
	@cmake --build $(BUILD) --target ggml-scoria
	@cmake --build $(BUILD)

install: configure
	@cmake --build $(BUILD) --target scoria ggml-scoria
	@cmake --install $(BUILD) --prefix "$(PREFIX)"

INSTALLED = bin/scoria lib/scoria share/doc/scoria share/man/man1/scoria.1 share/bash-completion/completions/scoria \
	share/zsh/site-functions/_scoria share/fish/vendor_completions.d/scoria.fish

uninstall:
	@cd "$(DESTDIR)$(PREFIX)" && test -f bin/scoria || { echo "scoria: it is not installed in $(PREFIX)" >&2; exit 1; }
	cd "$(DESTDIR)$(PREFIX)" && rm -rf $(INSTALLED)

package:
	@scripts/configure.sh $(BUILD) package $(LLAMA_CPP)
	@cmake --build $(BUILD) --target package

windows:
	@scripts/windows.sh $(BUILD)/windows $(LLAMA_CPP)

# The environment carries the prompt unexpanded, so it may hold quotes and dollar signs.
run: override export PROMPT := $(value PROMPT)
run:
	@scripts/run.sh $(BUILD) $(LLAMA_CPP)

model:
	@host=$$(scripts/host.sh source $(LLAMA_CPP)) && scripts/default-model.sh "$$host/src"

sanitized: all
	@cmake --build $(BUILD) --target sanitized

# The variants that a test could not run, under the test's own settings. Split-K ones go with their tile shape.
UNCHECKED = awk '/^[0-9]+\/[0-9]+ Test: / { test = $$3 } /^NOT CHECKED/ && !/_splitk/ && !seen[test $$0]++ { print test ": " $$0 }' \
	$(BUILD)/Testing/Temporary/LastTest.log

test: sanitized model
	$(CTEST) --label-exclude full
	@$(UNCHECKED)

test-full: sanitized model
	$(CTEST)
	@$(UNCHECKED)

lint: all
	@scripts/lint.sh $(BUILD)

format:
	@scripts/lint.sh --format

clean:
	rm -rf $(BUILD)
