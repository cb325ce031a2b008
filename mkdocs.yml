site_name: jaxperm
site_description: Exact, fast learning from orders, in JAX.
strict: true
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
extra_css: [tables.css]
nav:
  - Overview: index.md
  - Manual:
      - conventions.md
      - data.md
      - kernels.md
      - lists.md
      - stats.md
      - learning.md
      - crosses.md
      - Fourier analysis: fourier.md
      - estimators.md
      - native.md
      - devices.md
      - limits.md
      - migrating.md
  - Figures:
      - performance.md
      - experiments.md
  - Reference:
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
            show_root_members_full_path: true
            show_source: false
            inherited_members: true
            show_signature_annotations: false
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
