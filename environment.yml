# For conda users:
#   conda env create -f environment.yml && conda activate orthobook && jupyter-book build .
name: orthobook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - filelock>=3.13
  - h5py>=3.10
  - joblib>=1.4
  - matplotlib-base>=3.8
  - nflows>=0.14
  - numpy>=1.26
  - pandas>=2.1
  - pillow>=10
  - platformdirs>=3
  - pooch>=1.8.2
  - pytorch-cpu>=2.6
  - scikit-learn>=1.6
  - scipy>=1.13
  - tqdm>=4.66
  - distributed>=2024.1
  - jupyter-book>=1.0.4,<2
  - pydata-sphinx-theme>=0.16.1,<0.17
  - nbval>=0.11
  - pytest>=8
  - pytest-xdist>=3.6
  - pip
  - pip:
      - ripser>=0.6.12  # conda-forge has no build for Python 3.11
      # Adds the package itself, and whatever of its extras conda-forge has not supplied.
      - -e .[book,causal,dask,test]
