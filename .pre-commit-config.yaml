# The hooks use .venv, which `scripts/setup dev` makes, so they are the versions that CI runs.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy --strict src
        language: system
        files: ^src/
        pass_filenames: false
      - id: layers
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^src/
        pass_filenames: false
