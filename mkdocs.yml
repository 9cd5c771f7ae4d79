site_name: jaxops
site_description: TensorFlow's op layer as pure JAX functions
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.indexes, navigation.tabs, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/reference/labels.py]
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              returns_multiple_items: false
            filters: ["!^_"]
            group_by_category: false
            heading_level: 2
            line_length: 88
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - getting-started.md
  - Guides:
      - lite-converting.md
      - lite.md
      - lite-layers.md
      - quantization.md
      - sparse.md
      - sparse-jit.md
      - embeddings.md
      - summaries.md
      - saved-models.md
      - porting.md
      - dense.md
      - networks.md
      - preprocessing.md
      - state.md
      - files.md
      - urls.md
      - devices.md
  - Look-up:
      - rules.md
      - differences.md
      - lite-details.md
      - lite-builtins.md
      - quantization-details.md
      - sparse-details.md
      - sparse-libraries.md
      - summaries-details.md
      - saved-models-details.md
      - porting-details.md
      - dense-details.md
      - networks-details.md
      - state-details.md
      - files-details.md
      - devices-details.md
  - Performance:
      - performance.md
      - benchmarks.md
  - Reference:
      - reference/index.md
      - jaxops: reference/jaxops.md
      - quantization: reference/quantization.md
      - lite: reference/lite.md
      - saved_model: reference/saved_model.md
      - sparse: reference/sparse.md
      - summary: reference/summary.md
      - nn: reference/nn.md
      - train: reference/train.md
      - state: reference/state.md
      - image: reference/image.md
      - audio: reference/audio.md
      - signal: reference/signal.md
      - math: reference/math.md
      - linalg: reference/linalg.md
      - bitwise: reference/bitwise.md
      - dtypes: reference/dtypes.md
      - random: reference/random.md
      - strings: reference/strings.md
      - ragged: reference/ragged.md
      - io: reference/io.md
      - data: reference/data.md
  - architecture.md
