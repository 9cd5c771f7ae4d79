site_name: jaxops
site_description: TensorFlow's op layer as pure JAX functions
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - rules.md
  - Subjects:
      - quantization.md
      - sparse.md
      - summaries.md
      - saved-models.md
      - lite-converting.md
      - lite.md
      - lite-layers.md
      - lite-builtins.md
      - dense.md
      - networks.md
      - state.md
      - files.md
      - urls.md
      - devices.md
  - From TensorFlow:
      - porting.md
      - differences.md
  - performance.md
  - reference.md
  - adding-an-op.md
