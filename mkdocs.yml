site_name: Tenfold
site_description: Fast homomorphic encryption for data scientists
# The built pages then open from disk too.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Home: index.md
  - Start:
      - tutorials/start.md
      - guides/choosing.md
  - Tutorials:
      - tutorials/xgboost.md
      - tutorials/encrypted-head.md
      - tutorials/sentiment.md
      - tutorials/table.md
      - tutorials/search.md
  - Guides:
      - guides/install.md
      - guides/models.md
      - guides/client-and-server.md
      - guides/scikit-learn.md
      - guides/boosting.md
      - guides/statsmodels.md
      - guides/front-ends.md
      - guides/embeddings.md
      - guides/transformers.md
      - guides/command-line.md
      - guides/serving.md
      - guides/browser.md
      - guides/ray.md
      - guides/tables.md
      - guides/search.md
      - guides/pooled-statistics.md
      - guides/federated.md
      - guides/arrays.md
      - guides/exact.md
      - guides/bootstrapping.md
      - guides/integers.md
      - guides/tenseal.md
      - guides/rust.md
      - guides/c.md
  - Reference:
      - reference/security.md
      - reference/performance.md
      - reference/compiling.md
      - reference/onnx.md
      - reference/estimators.md
      - reference/commands.md
      - reference/data-files.md
      - reference/arrays.md
      - reference/integers.md
      - reference/tenseal.md
      - reference/formats.md
  - API reference:
      - reference/api/tenfold.md
      - reference/api/functions.md
      - reference/api/search.md
      - reference/api/tables.md
      - reference/api/federated.md
      - reference/api/integers.md
      - reference/api/serve.md
      - reference/api/cluster.md
      - reference/api/tenseal.md
      - reference/api/research.md
  - Internals:
      - internals/architecture.md
      - internals/glossary.md
      - internals/security-analysis.md
      - internals/threshold-protocol.md
      - guides/research.md
      - contributing.md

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
