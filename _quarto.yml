project:
  type: website
  output-dir: _docs

format:
  html:
    theme: [cosmo, styles.scss]
    toc: true
    grid:
      sidebar-width: 250px
      body-width: 900px
      margin-width: 190px
    code-overflow: scroll
    include-after-body: sliders.html
    html-math-method:
      method: katex
      url: /katex/

website:
  title: saccade_nb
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
      - section: Reference
        contents: reference/*
      - section: Toolbox
        contents: toolbox/*
