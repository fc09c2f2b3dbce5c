site_name: bvmzoo
theme:
  name: material
  font: false
nav:
  - index.md
  - Models: models.md
  - Honest intervals: intervals.md
  - Survival analysis: survival.md
  - Curves: curves.md
  - A model of your own: own-model.md
  - Any PyMC model: any-model.md
  - Your data: data.md
  - Priors: priors.md
  - Sampling: sampling.md
  - Reading a comparison: comparison.md
  - The theorem's conditions: conditions.md
  - Contraction theory: theory.md
  - The two papers: papers.md
  - Studies and clusters: studies.md
  - Measured results: results.md
  - Performance: performance.md
  - Architecture: architecture.md
  - API: api.md
validation:
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/typed]
          options:
            docstring_options: {warn_missing_types: false, warn_unknown_params: false, returns_multiple_items: false}
            show_root_heading: true
            show_source: false
