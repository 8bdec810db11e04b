site_name: Tenfold
site_description: Fast homomorphic encryption for data scientists
# The built pages then open from disk too.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Home: index.md
  - Installing: install.md
  - Models:
      - models.md
      - client-and-server.md
      - front-ends.md
      - scikit-learn.md
      - command-line.md
      - serving.md
      - ray.md
  - Computing:
      - arrays.md
      - exact.md
      - bootstrapping.md
      - integers.md
      - federated.md
      - tenseal.md
      - c.md
      - research.md
  - The project:
      - security.md
      - threshold-protocol.md
      - performance.md
      - architecture.md
      - formats.md
      - contributing.md
  - API reference:
      - api/tenfold.md
      - api/functions.md
      - api/federated.md
      - api/integers.md
      - api/serve.md
      - api/cluster.md
      - api/tenseal.md
      - api/research.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  # It would be fetched from a CDN. Pygments colours the code instead.
  highlightjs: false
extra_css: [style.css]
hooks: [docs/hooks.py]
watch: [CONTRIBUTING.md, python]

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            # The extension is read from its stubs, so the manual builds without Rust.
            allow_inspection: false
            filters: ["!^_"]
            inherited_members: true
            line_length: 90
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
