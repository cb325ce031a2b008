site_name: jaxperm
site_description: Exact, fast learning from orders, in JAX.
strict: true
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
nav:
  - Overview: index.md
  - Manual:
      - conventions.md
      - kernels.md
      - learning.md
      - crosses.md
      - fourier.md
      - estimators.md
      - devices.md
      - migrating.md
  - Figures:
      - performance.md
      - experiments.md
  - reference.md
  - internals.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_source: false
            show_signature_annotations: false
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
