PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint tools bench

demo: .venv/.installed
	$(BIN)/crowdgauge demo

test: lint tools
	$(BIN)/pytest --numprocesses 3 --dist loadfile # the Kafka tests mostly wait

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

tools: .venv/.installed-dev
	sh tests/rig/install-tools.sh .venv

bench: tools .venv/jvm-sides
	sh tests/rig/install-tools.sh .venv mtail goaccess
	$(BIN)/python -m compileall -q estimators stream # as an install does
	$(BIN)/python -m bench.speed

# Flink, Kafka Streams and the bare consumer that we are timed against. `tools` brings Java.
.venv/jvm-sides: $(wildcard bench/speed/sides/jvm/*) | tools
	rm -rf $@ $@.new
	mvn --quiet --batch-mode --file bench/speed/sides/jvm/pom.xml -Dscratch=$(CURDIR)/$@.new \
		dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$@.new
	javac -proc:none -cp '$@.new/*' -d $@.new bench/speed/sides/jvm/*.java
	mv $@.new $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
