# `make docs` writes the site to build/site. Paths are from the repository's root: see the hooks.
site_name: oneop
site_dir: build/site
hooks: [tools/site_hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]

markdown_extensions: [pymdownx.superfences, pymdownx.highlight, {toc: {permalink: true}}]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: README.md
      - Tutorial: docs/tutorial.md
      - docs/choosing.md
  - Write an operator:
      - docs/examples.md
      - docs/loops.md
      - docs/gradients.md
      - docs/selecting.md
      - docs/porting.md
      - docs/writing-operators.md
      - docs/lower-level.md
      - docs/checking.md
      - docs/building.md
      - docs/platforms.md
  - Run it:
      - docs/pytorch.md
      - docs/numpy.md
      - docs/jax.md
      - docs/deploying.md
      - docs/openvino.md
      - docs/onnx-models.md
  - Built-in operators:
      - docs/operators.md
      - docs/transformers.md
      - docs/from-opencv.md
  - Look up:
      - docs/reference/python.md
      - docs/reference/commands.md
      - docs/reference/onnx-nodes.md
      - docs/performance.md
      - docs/troubleshooting.md
      - CHANGELOG.md
  - Maintain:
      - CONTRIBUTING.md
      - docs/architecture.md
      - docs/adding-a-host.md
      - ops/warp/README.md
