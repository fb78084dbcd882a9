# `make install` puts these programs in .venv/. After `.venv/bin/pre-commit install`, each commit runs
# the quick ones. `make lint` runs them all.
exclude: ^tests/python/stored/files/  # those never change
repos:
  - repo: local
    hooks:
      - id: clang-format
        name: clang-format
        language: system
        entry: .venv/bin/clang-format -i
        files: \.(c|cc|cu|h)$
      - id: ruff-check
        name: ruff check
        language: system
        entry: .venv/bin/ruff check --fix
        files: \.pyi?$
      - id: ruff-format
        name: ruff format
        language: system
        entry: .venv/bin/ruff format
        files: \.pyi?$
      - id: mypy-package
        name: mypy, on the package and the benchmarks
        language: system
        entry: .venv/bin/mypy python/oneop benchmarks
        pass_filenames: false
        stages: [manual]
      # Scripts and references share names, so each is a module named by its path.
      - id: mypy-scripts
        name: mypy, on the scripts and references
        language: system
        entry: .venv/bin/mypy --explicit-package-bases
        files: ^(cmake|examples|ops|tools)/.*\.py$
        require_serial: true
        stages: [manual]
      - id: clang-tidy
        name: clang-tidy
        language: system
        entry: .venv/bin/python tools/lint/tidy.py
        files: \.(cc|cu)$
        require_serial: true
        verbose: true
        stages: [manual]
