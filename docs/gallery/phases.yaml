peak: 1e-3
total: 1000
phases:
  - {length: 100, to: 100%}
  - {until: 395}
  - {length: 5, to: 50%}
  - {until: 800}
  - {to: 0}
