site_name: jaxmix
# The clone is the source, so that one link works both here and in a repository's own viewer.
docs_dir: .
site_dir: build/manual
exclude_docs: |
  /*/
  !/docs/
  !/examples/
  !/notebooks/
  !/jaxmix/datasets/NOTICE.md
  !/jaxmix/laws/poisson_inverse_gaussian.py
  !/jaxmix/laws/poisson_tweedie.py
  !/tests/reference/README.md
strict: true
theme: readthedocs
validation:
  anchors: warn
plugins:
  - search
  - same-dir
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_", "!_kernel$"]
            heading_level: 3
            members_order: source
            show_bases: false
            show_attribute_values: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
nav:
  - README.md
  - docs/choosing.md
  - docs/laws.md
  - docs/parameters.md
  - docs/fitting.md
  - docs/formulas.md
  - docs/groups.md
  - docs/checking.md
  - docs/many.md
  - docs/numpyro.md
  - docs/marginal-likelihoods.md
  - docs/moments.md
  - docs/generating-functions.md
  - docs/networks.md
  - docs/new-law.md
  - docs/coming-from.md
  - docs/troubleshooting.md
  - docs/accuracy.md
  - docs/stored-programs.md
  - docs/speed.md
  - docs/limits.md
  - docs/reference.md
  - docs/contributing.md
  - CHANGELOG.md
