project:
  type: website
  output-dir: _docs
  resources: page.js

format:
  html:
    theme:
      light: [cosmo, styles.scss]
      dark: [cosmo, styles.scss, dark.scss]
    respect-user-color-scheme: true
    toc: true
    grid:
      sidebar-width: 250px
      body-width: 900px
      margin-width: 190px
    code-overflow: scroll
    include-after-body:
      - text: <script type="module" src="/page.js"></script>
    html-math-method:
      method: katex
      url: /katex/

website:
  title: saccade_nb
  favicon: favicon.svg
  page-navigation: true
  search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - 00_tour.ipynb
      - course_map.ipynb
      - section: "Part 1: State spaces"
        contents: 1_state_spaces/*
      - section: "Part 2: Saccades"
        contents: 2_saccades/*
      - section: "Part 3: Frequencies"
        contents: 3_frequencies/*
      - section: "Part 4: Training"
        contents: 4_training/*
      - section: "Part 5: The fovea"
        contents: 5_fovea/*
      - section: "Part 6: Dense tasks"
        contents: 6_dense/*
      - section: "Part 7: Experiments"
        contents: 7_experiments/*
      - section: "Part 8: Converting a transformer"
        contents: 8_converting/*
      - section: Reference
        contents:
          - reference/install.ipynb
          - reference/how_to.ipynb
          - reference/sweeps.ipynb
          - reference/checkpoints.ipynb
          - reference/models.ipynb
          - reference/command_line.ipynb
          - reference/recipes.ipynb
          - reference/api.ipynb
          - reference/formats.ipynb
          - reference/speed.ipynb
          - reference/experiments.ipynb
          - reference/teaching.ipynb
          - reference/glossary.ipynb
          - reference/symbols.ipynb
          - reference/paper_versus_code.ipynb
          - reference/contributing.ipynb
      - section: Toolbox
        contents: toolbox/*
