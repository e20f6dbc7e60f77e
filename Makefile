PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test install lint types constraints dashboards faults schema bench

demo: install
	$(BIN)/samehand demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[demo,methods,dev]'
	touch $@

faults: install
	FAULTS=50 $(BIN)/pytest -s -o faulthandler_timeout=0 tests/streams/kafka/test_faults.py

bench: install
	$(if $(CORPUS),,$(error name a file of posts, as in: make bench CORPUS=posts.jsonl))
	$(BIN)/pip install --quiet --constraint constraints.txt vowpalwabbit
	$(BIN)/python -m benchmarks.speed $(CORPUS) $(PARTS)

schema:
	$(BIN)/python -m samehand.connectors.kafka.schema > docs/alerts.schema.json

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types:
	$(BIN)/mypy

dashboards: install
	$(BIN)/python deploy/grafana/generate.py

constraints:
	$(BIN)/pip freeze --all --exclude-editable --exclude pip > constraints.txt
