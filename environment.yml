name: reviewkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - nodejs=22
  - bubblewrap
  - strace
  - git
